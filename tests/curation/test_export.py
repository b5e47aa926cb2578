from curation.export.writer import export
from curation.settings import Settings
from tests.support import decide


def plan_gold(folder, instruction_id):
    rows = folder.rows("grpo/train")
    return next(
        (row["gold"] for row in rows if (row["instruction_id"], row["stage"]) == (instruction_id, "plan")), None
    )


def test_decisions_change_the_next_export(curated):
    assert plan_gold(export(curated, Settings()), "trip") == ["wx", "rail"]
    decide(curated, "trip", "label", "not_asked", tool_id="rail")
    decide(curated, "trip", "label", "needed", tool_id="bed")
    assert plan_gold(export(curated, Settings()), "trip") == ["wx", "bed"]


def test_disputed_gold_is_held_back_until_it_is_settled(curated):
    decide(curated, "trip", "label", "not_asked", tool_id="rail")
    decide(curated, "trip", "label", "needed", annotator="second", tool_id="rail")
    assert plan_gold(export(curated, Settings()), "trip") is None
    decide(curated, "trip", "label", "needed", annotator="third", tool_id="rail", queue="settle")
    assert plan_gold(export(curated, Settings()), "trip") == ["wx", "rail"]
