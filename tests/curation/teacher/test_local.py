"""The local teacher's substeps: faithful and readable, or marked as unsound."""

import sys

import pytest

from goldsift.catalog import Catalog
from goldsift.curation.curator import Curator
from goldsift.curation.export.rows import rows_for
from goldsift.curation.teachers.local import LocalTeacher
from goldsift.curation.teachers.local.capabilities import capabilities_of
from goldsift.curation.text import clauses
from goldsift.records import Instruction, Message, Tool
from goldsift.settings import Settings
from goldsift.store import datasets, results
from tests.curation.teacher.helpers import project_of
from tests.support import INSTRUCTIONS, TOOLS

MORE = {
    "recipes": "Search recipes by dish.",
    "edit_file": "Replace text in a file.",
    "git_push": "Push commits to the remote.",
    "get_reservation": "Get the details of a reservation.",
    "cancel_reservation": "Cancel the whole reservation.",
    "tianqi": "查询城市的天气预报。",
    "jipiao": "预订机票。",
    "wetter": "Wettervorhersage für eine Stadt.",
    "zug": "Zugverbindungen zwischen zwei Städten suchen.",
    "tiempo": "Pronóstico del tiempo de una ciudad.",
    "hoteles": "Buscar hoteles en una ciudad.",
}
TEACHER = LocalTeacher(
    Catalog([*(Tool(**tool) for tool in TOOLS), *(Tool(id=n, name=n, description=text) for n, text in MORE.items())])
)


def outline(text, *gold, **fields):
    return TEACHER.outline(Instruction(id="q", instruction=text, gold=list(gold), **fields), gold, [])


@pytest.mark.parametrize(
    ("text", "substeps"),
    [
        (
            "I'm off to Delhi. Can you give me the air quality, hotels and train times for the city?",
            {
                "air": "Get the air quality for the city",
                "bed": "Get the hotels for the city",
                "rail": "Get the train times for the city",
            },
        ),
        (
            "I need recipe ideas. Could you find chicken soup recipes? Also, convert 20 euros to pounds. Thanks!",
            {"recipes": "Find chicken soup recipes", "fx": "Convert 20 euros to pounds"},
        ),
        (
            "I need the air quality of Delhi for May. Can you get the air quality? Find hotels. Use the Pillow API.",
            {"air": "Get the air quality of Delhi for May", "bed": "Find hotels using the Pillow API"},
        ),
        (
            "Bump the version to 2.1.0 and push.",
            {
                "edit_file": "Replace text in a file, to bump the version to 2.1.0",
                "git_push": "Push commits to the remote, for “Bump the version to 2.1.0 and push”",
            },
        ),
        (
            "Find hotels that are easy to book and have a pool. Snag me the train times to Bern.",
            {"bed": "Find hotels that are easy to book and have a pool", "rail": "Snag me the train times to Bern"},
        ),
        (
            "你好，请帮我查询北京的天气，然后预订一张去上海的机票。",
            {"tianqi": "查询北京的天气", "jipiao": "预订一张去上海的机票"},
        ),
        (
            "Hallo! Zeig mir die Wettervorhersage für Bonn und dann suche Zugverbindungen nach Köln.",
            {"wetter": "Zeig mir die Wettervorhersage für Bonn", "zug": "Suche Zugverbindungen nach Köln"},
        ),
        (
            "Dame el pronóstico del tiempo en Lima y luego busca hoteles en Cusco.",
            {"tiempo": "Dame el pronóstico del tiempo en Lima", "hoteles": "Busca hoteles en Cusco"},
        ),
    ],
)
def test_each_tool_gets_its_own_request_in_order(text, substeps):
    found = outline(text, *substeps)
    assert [(step.tool, step.text) for step in found.substeps] == list(substeps.items())
    assert not found.unsound and not any(step.unsound for step in found.substeps)


def test_a_plan_that_leaves_a_request_out_is_unsound():
    found = outline("Find hotels in Oslo. Also, book a table for two. Then convert 5 euros.", "bed", "fx")
    assert "Book a table for two" in found.unsound and not any(step.unsound for step in found.substeps)


def test_a_request_is_not_joined_to_one_that_it_has_nothing_to_do_with():
    found = outline(
        "Convert 5 euros. Also, I'd like to explore local sights. Can you suggest a few sights?",
        "fx",
        "cat",
        implied_steps=False,
    )
    assert found.substeps[0].text == "Convert 5 euros" and "sights" in found.unsound


def test_what_a_tool_does_is_not_cut_inside_a_list():
    tool = Tool(id="wc", name="wc", description="Counts the lines, words, and characters, given a file.")
    assert capabilities_of(tool) == ["Count the lines, words, and characters"]


@pytest.mark.parametrize(
    ("description", "capability"),
    [
        ("Adds a meeting and invites attendees.", "Add a meeting and invite attendees"),
        ("Reads a file and returns its lines.", "Read a file and return its lines"),
        ("Gets the ratings and reviews of a hotel.", "Get the ratings and reviews of a hotel"),
    ],
)
def test_every_verb_of_a_description_becomes_a_command(description, capability):
    assert capabilities_of(Tool(id="1", name="x", description=description))[0] == capability


def test_a_tool_with_no_request_is_unsound_unless_steps_can_be_implied():
    for implied_steps in (True, False):
        found = outline("Find hotels in Oslo.", "bed", "cat", "edit_file", implied_steps=implied_steps)
        assert [bool(step.unsound) for step in found.substeps if step.tool == "edit_file"] == [not implied_steps]


@pytest.mark.parametrize(
    ("text", "tool", "substep"),
    [
        ("Yes, go ahead.", "cancel_reservation", "Cancel the whole reservation, for “Shall I cancel AB12?”"),
        ("Cancel trip 7.", "get_reservation", "Get the details of a reservation, for “Cancel trip 7”"),
        ("Do you sell chicken soup?", "recipes", "Do you sell chicken soup?"),
        ("Check trip 7 - no wait, cancel it instead", "cancel_reservation", "Cancel trip 7"),
    ],
)
def test_a_turns_substep_is_never_documentation_alone(text, tool, substep):
    context = [
        Message(role="user", content="I can't fly on booking AB12."),
        Message(role="assistant", content="Shall I cancel AB12?"),
    ]
    assert [step.text for step in outline(text, tool, context=context).substeps] == [substep]


def test_a_step_with_no_words_of_the_user_or_against_them_is_unsound():
    assert outline("Yes.", "cancel_reservation", conversation="c").substeps[0].unsound
    assert outline("Where is booking 505?", "cancel_reservation", conversation="c").substeps[0].unsound


def test_no_template_is_exported_by_default(tmp_path):
    project = project_of(tmp_path, [INSTRUCTIONS[1], INSTRUCTIONS[1] | {"id": "z", "instruction": "Hi!", "gold": []}])
    Curator(project, Settings().changed({"filter": "none"})).curate()
    made = [rows_for(case, Catalog(datasets.tools(project)), Settings().export) for case in results.stream(project)]
    replies = [row["completion"][0]["content"] for rows in made for row in rows.sft]
    assert len(replies) == 4 and not any(word in reply for reply in replies for word in ("search", "covers"))


def test_what_is_too_long_to_read_is_not_trained_on():
    found = outline("Find hotels in Oslo. " + "It is nice. " * 70 + "Convert 5 euros.", "bed")
    assert found.unsound and found.substeps[0].text == "Find hotels in Oslo"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signal.setitimer")
@pytest.mark.parametrize("unit", [" ", " \n", "a", "Find a, ", "( ", "'a ", "please ", "请"])
def test_a_million_characters_take_no_quadratic_time(unit):
    """Quadratic work on this would take hours, so the limit on processor time is no race."""
    import signal

    text = f"Find hotels {unit * (1_000_000 // len(unit))} and convert euros."
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("It took a minute."))
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    try:
        assert clauses.sentences(text) and clauses.segments(text)
        assert len(outline(text, "bed", "fx").substeps) == 2
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
