"""Large local runs, whose stages run in worker processes."""

import time

import psutil
import pytest

from goldsift import workers
from goldsift.curation import parallel
from goldsift.curation.curator import Curator
from goldsift.curation.export import writer
from goldsift.errors import GoldsiftError
from goldsift.settings import Settings
from goldsift.store import results
from tests.curation.teacher.helpers import many
from tests.support import decide


@pytest.fixture
def use_workers(monkeypatch):
    def switch():
        monkeypatch.setattr(workers, "INSTRUCTIONS_EACH", 10)
        monkeypatch.setattr(parallel, "BATCH", 7)
        monkeypatch.setattr(writer, "BATCH", 3)
        monkeypatch.setattr(workers.loky, "cpu_count", lambda: 3)

    return switch


def running():
    return [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


def test_workers_give_what_one_process_does_and_end_with_the_run(tmp_path, use_workers):
    found, seen = [], []
    for name in ("alone", "shared"):
        project = many(tmp_path / name, 40)
        decide(project, "q007", "edit", "Ask SkyCast for the weather", field="substep", tool_id="wx")
        Curator(project, Settings(), lambda *_, name=name: seen.append((name, len(running())))).curate()
        found.append([case.trajectory for case in results.stream(project)])
        use_workers()
    assert found[0] == found[1] and found[1][7].flagged("substep", 0)
    assert ("shared", 2) in seen and ("alone", 2) not in seen and not running()


def test_workers_export_the_bytes_that_one_process_does(tmp_path, use_workers):
    project, seen = many(tmp_path, 40), set()
    Curator(project, Settings()).curate()
    alone = writer.export(project, Settings(), tmp_path / "alone").manifest
    use_workers()
    shared = writer.export(project, Settings(), tmp_path / "shared", lambda *_: seen.add(len(running()))).manifest
    assert shared == alone and alone["counts"]["sft/train"] and seen == {3} and not running()


def test_a_worker_that_is_killed_is_named_and_the_next_run_goes_on(tmp_path, use_workers):
    use_workers()
    project, killed = many(tmp_path, 40), []

    def kill(*_):
        if not killed and (found := running()):
            killed.append(found[0].kill())
            time.sleep(0.2)

    with pytest.raises(GoldsiftError, match="worker process was ended"):
        Curator(project, Settings(), kill).curate()
    Curator(project, Settings()).curate()
    assert {case.trajectory.status for case in results.stream(project)} == {"ready"}
