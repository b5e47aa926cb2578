import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from goldsift.catalog import Catalog
from goldsift.curation.retrieval import open_retriever
from goldsift.errors import GoldsiftError
from goldsift.records import Tool
from goldsift.settings import RetrieverSettings
from goldsift.training.evaluation.evaluate import evaluate
from goldsift.training.runs import Run, load_curves
from goldsift.training.selector import Selector
from goldsift.training.train import train_retriever
from tests.support import TOOLS, folder_bytes
from tests.training.helpers import exported, released_export


@pytest.fixture(scope="module")
def trained(small_export, tmp_path_factory):
    out = tmp_path_factory.mktemp("retriever")
    train_retriever(small_export, out)
    return out


def opened(folder, tools):
    return open_retriever(Catalog(tools), RetrieverSettings(name=str(folder)), "")


def test_it_replaces_bm25(small_export, trained, tmp_path):
    report = evaluate(small_export, tmp_path, retriever=trained)
    assert report["exact_match"]["curated"]["rate"] == 1
    assert Run.load(trained).results["validation_exact_match"] == 1
    curves = load_curves(trained)
    assert curves[-1]["loss"] < curves[0]["loss"]


def test_with_many_examples_it_learns_the_order_of_words(tmp_path, monkeypatch):
    monkeypatch.setattr("goldsift.training.retriever.MANY_EXAMPLES", 40)
    tools = [{"id": name, "name": name, "description": "Move money between accounts."} for name in ("alpha", "beta")]
    moves = {"alpha": "Move {} euros from savings to checking", "beta": "Move {} euros from checking to savings"}
    rows = [
        {"id": f"{tool}{amount}", "instruction": text.format(amount), "gold": [tool], "split": "train"}
        for tool, text in moves.items()
        for amount in range(10, 50)
    ]
    export = exported(tmp_path, tools, rows)
    train_retriever(export, tmp_path / "retriever")
    selector = Selector.load(export, retriever=tmp_path / "retriever")
    assert [[hit.id for hit in selector.select(text.format(900))] for text in moves.values()] == [["alpha"], ["beta"]]


def test_it_serves_a_tool_that_it_never_saw(small_export, trained):
    new = Tool(id="new", name="translate", description="Translate a text into another language.")
    retriever = opened(trained, [*small_export.catalog, new])
    assert retriever.search(["Translate this letter into German"])[0].ids[0] == "new"


def test_a_reused_id_inherits_nothing(small_export, trained):
    ids = [tool.id for tool in small_export.catalog]
    shuffled = [tool.model_copy(update={"id": id}) for tool, id in zip(small_export.catalog, ids[::-1], strict=True)]
    retriever = opened(trained, shuffled)
    assert retriever.catalog[retriever.search(["Find hotels in Rome"])[0].ids[0]].name == "search_hotels"


@pytest.mark.parametrize("instruction", ["", "?", "雨", "Find hotels. " * 40])
def test_odd_instructions_get_an_answer(small_export, trained, instruction):
    assert len(Selector.load(small_export, retriever=trained).select(instruction)) <= 1


def test_thin_data_takes_nothing_away(small_export, trained):
    selector = Selector.load(small_export, retriever=trained)
    asked = {"Tell me a fact about cats": ["cat"], "How much is 20 euros in dollars?": ["fx"], "Thanks, bye!": []}
    assert {text: [hit.id for hit in selector.select(text)] for text in asked} == asked


def test_it_learns_what_no_documentation_says(tmp_path):
    cities = ["Lyon", "Oslo", "Porto", "Graz", "Turin", "Ghent", "Bern", "Riga", "Cork", "Bari", "Linz", "Metz"]
    asks = {"Run the morning routine for {}": ["air"], "Do the usual for my stay in {}": ["bed", "fx"]}
    rows = [
        {"instruction": text.format(city), "gold": gold, "split": "test" if city == "Metz" else "train"}
        for city in cities
        for text, gold in asks.items()
    ]
    export = exported(tmp_path, TOOLS, rows)
    train_retriever(export, tmp_path / "out")
    assert evaluate(export, tmp_path / "before")["exact_match"]["curated"]["rate"] == 0
    assert evaluate(export, tmp_path / "after", retriever=tmp_path / "out")["exact_match"]["curated"]["rate"] == 1


def test_a_released_retriever_still_answers(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released_retriever.tar.xz", tmp_path, filter="data")
    selector = Selector.load(released_export(tmp_path / "project"), retriever=tmp_path / "retriever")
    assert [hit.id for hit in selector.select("Find hotels in Rome. Then convert 5 euros.")] == ["bed", "fx"]


def test_a_folder_without_one_is_refused(small_export, tmp_path):
    with pytest.raises(GoldsiftError, match="no trained retriever"):
        small_export.retriever(str(tmp_path))


def test_only_a_language_model_needs_torch(small_export, tmp_path):
    def without_torch(*arguments):
        program = "import sys; sys.modules['peft'] = None; from goldsift.app.cli import main\ntry: main()\n"
        program += "finally: print('torch' in sys.modules)"
        return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)

    done = without_torch("train", "retriever", small_export.path, "--out", tmp_path / "retriever")
    assert (done.returncode, done.stdout.split()[-1]) == (0, "False")
    done = without_torch("train", "sft", small_export.path, "--out", tmp_path / "sft")
    assert done.returncode == 1 and "`train` extra" in done.stderr


@pytest.mark.parametrize("name", ["run.json", "notes/mine.txt"])
def test_training_again_deletes_nothing_of_the_users(small_export, trained, tmp_path, name):
    out = shutil.copytree(trained, tmp_path / "out")
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text('{"mine": true}')
    before = folder_bytes(out)
    with pytest.raises(GoldsiftError, match=r"holds (other files|notes/mine\.txt)"):
        train_retriever(small_export, out)
    assert folder_bytes(out) == before
