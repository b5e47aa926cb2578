import random
from collections import Counter
from itertools import pairwise

import pytest

from curation.health import health
from curation.importing.batch import ImportOptions
from curation.importing.importer import import_paths
from curation.importing.secrets import mask_secrets
from curation.pipeline import Curator
from curation.settings import Settings
from curation.text.duplicates import NEAR_DUPLICATE, best_matches
from store import listings, sources
from store.errors import GoldsiftError
from store.project import Project
from tests.support import INSTRUCTIONS, TOOLS, write_data, write_jsonl


def splits(folder):
    return dict(listings.listing(Project(folder), "instructions").select("id", "split").iter_rows())


def kept(project, instruction_id):
    pairs = listings.listing(project, "pairs").filter(instruction_id=instruction_id)
    return dict(pairs.select("tool_id", "kept").iter_rows())


def test_importing_again_adds_nothing(imported, tmp_path):
    before = listings.funnel(imported)
    report = import_paths(imported.folder, [tmp_path / "data"])
    assert (report.tools, report.instructions) == ({"known": 6}, {"known": 4})
    assert listings.funnel(imported) == before


def test_a_changed_record_is_refused_with_all_of_its_import(imported, tmp_path):
    rows = [{"id": "new", "instruction": "Cats", "gold": ["cat"]}, {**INSTRUCTIONS[1], "gold": ["bed"]}]
    before = listings.funnel(imported)
    with pytest.raises(GoldsiftError, match=r"line 2: .* id stay.*--update"):
        import_paths(imported.folder, [write_data(tmp_path / "more", [{"name": "extra"}], rows)])
    assert listings.funnel(imported) == before


@pytest.mark.parametrize(
    "row",
    [{**INSTRUCTIONS[1], "instruction": "Find hotels in Oslo."}, {**TOOLS[4], "description": "Count sheep."}],
)
def test_an_updated_record_is_curated_again(curated, tmp_path, row):
    assert kept(curated, "stay") == {"bed": True, "fx": True}
    import_paths(curated.folder, [write_jsonl(tmp_path / "changed.jsonl", [row])], ImportOptions(update=True))
    assert kept(curated, "stay") == {"bed": None, "fx": None}
    Curator(curated, Settings()).curate()
    assert None not in kept(curated, "stay").values()


def test_a_prefix_keeps_data_sets_apart(imported, tmp_path):
    rows = [{"id": "trip", "instruction": "Tides and weather", "gold": ["wx", "forecast"]}]
    tools = [{"id": "wx", "name": "tides"}, {"id": "f", "name": "forecast"}]
    import_paths(imported.folder, [write_data(tmp_path / "b", tools, rows)], ImportOptions(prefix="b/"))
    assert sources.instructions(imported, ["b/trip"])[0].gold == ["b/wx", "b/f"]
    assert sources.instructions(imported, ["trip"])[0].gold == ["wx", "rail", "cat"]


def test_tools_imported_later_settle_unknown_gold(tmp_path):
    import_paths(
        tmp_path, [write_jsonl(tmp_path / "i.jsonl", [{"id": "1", "instruction": "Cats", "gold": "Cat_Fact"}])]
    )
    assert [finding.key for finding in health(Project(tmp_path))] == ["unknown_gold"]
    import_paths(tmp_path, [write_jsonl(tmp_path / "t.jsonl", TOOLS)])
    (instruction,) = sources.instructions(Project(tmp_path), ["1"])
    assert (instruction.gold, instruction.unknown) == (["cat"], [])
    assert import_paths(tmp_path, [tmp_path / "i.jsonl"]).instructions == {"known": 1}


def test_repeats_that_disagree_wait_for_a_person(tmp_path):
    rows = [{"instruction": "Weather and air", "gold": gold} for gold in (["wx", "air"], ["wx"], ["air", "wx"])]
    report = import_paths(tmp_path, [write_data(tmp_path / "data", instructions=rows)])
    (instruction,) = sources.instructions(Project(tmp_path), sources.instruction_ids(Project(tmp_path)))
    assert (instruction.gold, instruction.contested) == (["wx", "air"], ["air"])
    assert (report.instructions["repeated"], report.contested) == (2, 1)


@pytest.mark.parametrize(
    ("given", "shares"),
    [(None, {"train": 0.8, "validation": 0.1, "test": 0.1}), ("train", {"train": 0.95, "validation": 0.05})],
)
def test_missing_splits_are_made(tmp_path, given, shares):
    rows = [{"instruction": f"Cat fact {n}", "gold": ["cat"], "split": given} for n in range(2000)]
    import_paths(tmp_path, [write_data(tmp_path / "data", instructions=rows)])
    counts = Counter(splits(tmp_path).values())
    assert {split: count / 2000 for split, count in counts.items()} == pytest.approx(shares, abs=0.02)


def test_a_held_out_service_is_only_tested(tmp_path):
    import_paths(tmp_path, [write_data(tmp_path / "data")], ImportOptions(hold_out=("skycast",)))
    assert splits(tmp_path) == {"trip": "test", "smog": "test", "pets": "test", "stay": "train"}


SECRETS = [
    ("my key ", "sk-" + "proj-" + "a1B2" * 8),
    ("use ", "ghp" + "_" + "A1b2" * 9),
    ("as ", "AKIA" + "ABCDEFGH12345678"),
    ("https://example.org/?api_key=", "0f3a" * 8),
    ("Authorization: Bearer ", "abc123" * 5),
    ('{"access_token": "', "Zx9" * 8),
    ("the password is ", "hunter2!"),
    ("postgres://me:", "s3cret"),
    ("", "eyJ" + "hbGciOiJI.eyJzdWIiOiIx.SflKxwRJSM"),
]


@pytest.mark.parametrize(("before", "secret"), SECRETS)
def test_secrets_are_masked(before, secret):
    after = "@db" if before.startswith("postgres") else " now"
    assert mask_secrets(before + secret + after) == (f"{before}[masked]{after}", 1)


@pytest.mark.parametrize(
    "text",
    [
        "Pass api_key=YOUR_API_KEY_GOES_HERE in the query.",
        "The balance of token 0x6b175474e89094c44da98b954eedeac495271d0f",
        "Playlist 2w9zwq3AktTeYYMuhMjju8 and asset 60a8e027-8b8b-4ccf-b2b9-380ed0930283",
        "A task-management-system-for-2024-and-beyond with password reset",
    ],
)
def test_ids_and_prose_are_not_masked(text):
    assert mask_secrets(text) == (text, 0)


def test_no_secret_reaches_the_project(tmp_path):
    secret = SECRETS[0][1]
    tools = [
        {"name": "t", "description": secret, "parameters": [{"name": "k", "description": secret}], "returns": secret}
    ]
    plan = {"substeps": [{"text": secret, "tool": "t"}], "draft": secret, "rewrite": secret}
    rows = [{"instruction": f"Use {secret}", "gold": ["t"], "plan": plan}]
    assert import_paths(tmp_path / "p", [write_data(tmp_path / "data", tools, rows)]).masked_secrets == 7
    project = Project(tmp_path / "p")
    assert secret not in str(project.rows("FROM tools") + project.rows("FROM instructions"))


def test_near_duplicates_are_those_that_comparing_all_pairs_finds():
    rng = random.Random(0)
    originals = [[str(rng.randrange(40)) for _ in range(rng.randrange(1, 30))] for _ in range(40)]
    texts = [" ".join(w for w in rng.choice(originals) if rng.random() > 0.05) or "x" for _ in range(300)]
    ranks = [rng.randrange(3) for _ in texts]
    pairs = [set(pairwise(["^", *text.split()])) for text in texts]
    best = {
        a: max(
            (len(pairs[a] & pairs[b]) / len(pairs[a] | pairs[b]) for b in range(300) if ranks[b] > ranks[a]), default=0
        )
        for a in range(300)
    }
    expected = {a: likeness for a, likeness in best.items() if likeness >= NEAR_DUPLICATE}
    assert len(expected) > 50
    assert {a: likeness for a, _, likeness in best_matches(texts, ranks)} == pytest.approx(expected)


def test_health_reports_each_kind_of_fault(tmp_path):
    long = "Please find the cheapest hotels near the old harbour of Oslo for two adults and a dog in the first week of"
    about = "Look up the times of all ferries that cross between two given ports on one given day of the year"
    tools = [
        *TOOLS,
        {**TOOLS[0], "id": "wx2"},
        {"name": "ferry", "description": about},
        {"id": "f2", "name": "ferry", "description": f"{about} 2030"},
        {"name": "blank"},
        {"name": "huge", "description": "word " * 500},
    ]
    rows = [
        *INSTRUCTIONS,
        {"id": "again", "instruction": "tell me a RANDOM fact about cats", "gold": ["cat"], "split": "train"},
        {"id": "may", "instruction": f"{long} May", "gold": ["bed"], "split": "train"},
        {"id": "june", "instruction": f"{long} June", "gold": ["bed", "nowhere"], "split": "test"},
    ]
    import_paths(tmp_path, [write_data(tmp_path / "data", tools, rows)])
    assert {finding.key: finding.examples for finding in health(Project(tmp_path))} == {
        "unknown_gold": ["nowhere in june"],
        "exact_overlap": ["again repeats pets"],
        "near_overlap": ["may is like june"],
        "repeated_instructions": ["pets repeats again"],
        "repeated_tools": ["wx repeats wx2"],
        "similar_tools": ["f2 is like ferry"],
        "blank_descriptions": ["blank (blank)"],
        "huge_descriptions": ["huge (huge)"],
    }


@pytest.mark.parametrize("name", ["{}.jsonl", "my_{}-0.jsonl", "{}/data.jsonl"])
def test_files_named_for_their_splits_keep_them(tmp_path, name):
    def file(split):
        rows = [{"id": f"{split} {n}", "instruction": f"Fact {n} for {split}", "gold": ["cat"]} for n in range(20)]
        return write_jsonl(tmp_path / name.format(split), rows)

    tools = write_jsonl(tmp_path / "dev_tools.jsonl", TOOLS)
    import_paths(tmp_path / "all", [tools, file("train"), file("dev"), file("test")])
    found = {(key.split()[0], split) for key, split in splits(tmp_path / "all").items()}
    assert found == {("train", "train"), ("dev", "validation"), ("test", "test")}
    assert import_paths(tmp_path / "all", [file("train")]).instructions == {"known": 20}
    for paths in ([tools, file("train")], [file("test")], [file("train")]):
        import_paths(tmp_path / "in turn", paths)
    assert {split for key, split in splits(tmp_path / "in turn").items() if key.startswith("test")} == {"test"}
    for path in (tools, file("test")):
        import_paths(tmp_path / "lone", [path])
    assert "train" in splits(tmp_path / "lone").values()


@pytest.mark.parametrize(
    ("columns", "cause"), [({"split": "Sett"}, "no file has a column named Sett"), ({"splt": "split"}, "no field splt")]
)
def test_a_mistyped_column_is_refused(tmp_path, columns, cause):
    with pytest.raises(GoldsiftError, match=cause):
        import_paths(tmp_path / "project", [write_data(tmp_path / "data")], ImportOptions(columns=columns))
    assert not (tmp_path / "project").exists()


def test_nan_is_an_empty_cell(tmp_path):
    row = {"name": "forecast"} | dict.fromkeys(["id", "service", "description"], float("nan"))
    import_paths(tmp_path / "project", [write_jsonl(tmp_path / "tools.jsonl", [row])])
    (tool,) = sources.tools(Project(tmp_path / "project"))
    assert (tool.id, tool.service, tool.description) == ("forecast", "", "")


def test_a_deeply_nested_cell_is_refused(tmp_path):
    (file := tmp_path / "data.csv").write_text("instruction,gold\nCats," + "[" * 100_000)
    with pytest.raises(GoldsiftError, match=r"line 2: .*nested too deeply"):
        import_paths(tmp_path / "project", [file])
