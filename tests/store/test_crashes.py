from benchmarks.crashes import survive


def test_kills_and_full_disks_lose_nothing():
    # `survive` asserts after each fault that the project and the export are whole.
    assert survive(kills=6, full_disks=2).total() == 8
