"""Which order and layout of Select prompts a small student learns best from:
`python -m benchmarks.select_layout EXPORT RETRIEVER FOLDER [VARIANT...]`.

Each variant trains on the same Select rows, and answers the validation split's with the export's candidates and with
those of another retriever, which it never saw. A variant whose figures are in FOLDER is not run again.
"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from goldsift.curation.export.folder import ExportFolder
from goldsift.curation.student.actions import parse_select, select_reply
from goldsift.curation.student.prompts import Message, select_prompt
from goldsift.progress import silent
from goldsift.training.examples import Example
from goldsift.training.local_model import LocalModel
from goldsift.training.presets import training_settings
from goldsift.training.sft import sft_trainer
from goldsift.training.trainer import Training

Row = dict[str, Any]
STEPS, K, DOC_CHARS = 200, 4, 40


class Variant(NamedTuple):
    shuffled: bool = False
    ids_last: bool = False
    names_pick: bool = False

    def prompt(self, row: Row, export: ExportFolder) -> list[Message]:
        tools = [export.catalog[tool] for tool in row["candidates"]]
        if self.shuffled:
            random.Random(row["substep"]).shuffle(tools)
        return select_prompt(row["instruction"], row["substep"], tools, DOC_CHARS, ids_last=self.ids_last)

    def reply(self, row: Row, export: ExportFolder) -> str:
        (gold,) = row["gold"]
        return select_reply(gold, " ".join(export.catalog[gold].title.split()) if self.names_pick else "")


VARIANTS = {
    "id-after-name": Variant(),
    "id-last": Variant(ids_last=True),
    "name-in-reply": Variant(names_pick=True),
    "shuffled": Variant(shuffled=True, names_pick=True),
}


def questions(export: ExportFolder, retriever: str | None) -> Iterator[Row]:
    """The teacher's substeps whose tool is among the candidates."""
    search = export.retriever(retriever, None, K).search
    for row in export.rows("eval/validation"):
        texts = [step["text"] for step in row["substeps"]]
        found = search(texts, instruction=row["instruction"]) if texts else []
        for step, (candidates, _) in zip(row["substeps"], found, strict=True):
            if step["tool"] in candidates:
                yield row | {"substep": step["text"], "candidates": candidates, "gold": [step["tool"]]}


def train(variant: Variant, export: ExportFolder, out: Path) -> None:
    shape = {"k": K, "doc_chars": DOC_CHARS, "pack_tokens": 512}
    training = Training("sft", export, training_settings("sft", max_steps=STEPS, save_steps=STEPS, **shape), out)
    chat, rows = training.chat, [example.row for example in training.examples if example.row["stage"] == "select"]
    training.examples = [
        Example(row, chat.prompt(variant.prompt(row, export)), chat.completion(variant.reply(row, export)))
        for row in rows
    ]
    training.train(sft_trainer(training), silent)


def hits(variant: Variant, model: LocalModel, export: ExportFolder, rows: list[Row]) -> list[bool]:
    replies = model.completions([variant.prompt(row, export) for row in rows], "")
    return [parse_select(reply.text) == row["gold"] for reply, row in zip(replies, rows, strict=True)]


def main(path: str, retriever: str, folder: str, *names: str) -> None:
    export = ExportFolder(path)
    asked = [list(questions(export, name)) for name in (None, retriever)]
    print(f"| Variant | The export's candidates, of {len(asked[0])} | The other retriever's, of {len(asked[1])} |")
    firsts = (fmean(row["candidates"][:1] == row["gold"] for row in rows) for rows in asked)
    print("|---|---|---|\n| the first candidate | {:.1%} | {:.1%} |".format(*firsts))
    for name in names or VARIANTS:
        out = Path(folder, name)
        if not (kept := out.with_suffix(".json")).exists():
            train(VARIANTS[name], export, out)
            model = LocalModel(str(out), thinking=False, max_new_tokens=64)
            kept.write_text(json.dumps([hits(VARIANTS[name], model, export, rows) for rows in asked]))
        print("| {} | {:.1%} | {:.1%} |".format(name, *map(fmean, json.loads(kept.read_text()))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
