"""The tables of docs/results.md: `python -m benchmarks.results FOLDER [PATTERN]`.

Each step is a goldsift command, printed as it starts. A step whose output is in FOLDER is not run again, and with a
PATTERN only the evaluations whose names match it are run. The language model's steps take two hours of one core;
the pattern `top1*` leaves them out. If FOLDER/g3-0.1 is a project of `toolbench-g3` that version 0.1 exported, the
answers are also judged by its gold, which does not move when the filter does.
"""

import shlex
import sys
from contextlib import chdir, redirect_stdout
from fnmatch import fnmatch
from pathlib import Path
from statistics import fmean
from typing import Any

from goldsift.app.cli import goldsift
from goldsift.curation.export.folder import ExportFolder
from goldsift.training.evaluation.evaluate import compare, load_predictions, load_reports
from goldsift.training.evaluation.report import as_percent, rate
from goldsift.training.runs import Run
from tests.paths import DATA

SFT_STEPS, GRPO_STEPS, SAMPLE = 1700, 150, 100
FIXED_GOLD = Path("g3-0.1/export")
WHOLE = "--split test --filter none"
PROJECTS = {
    "g3": "{data}/toolbench-g3",
    "g2": "{data}/toolbench/G2_category.json --split test",
    "gorilla": f"{{data}}/gorilla/huggingface_api.jsonl {{data}}/gorilla/huggingface_eval.json {WHOLE}",
    "craft": f"{{data}}/craft/algebra.csv {WHOLE}",
    "taskbench": f"{{data}}/taskbench-ultratool {WHOLE}",
}
STEPS = {
    **{f"{name}/export": f"run {paths} --project {name}" for name, paths in PROJECTS.items()},
    "retriever": "train retriever g3/export --out retriever",
    "sft": f"train sft g3/export --max-steps {SFT_STEPS} --out sft",
    "grpo": f"train grpo g3/export --model sft --max-steps {GRPO_STEPS} --out grpo",
}
TRANSFERS = {"g2": "", "gorilla": "--method select --k 20", "craft": "--method select --k 20", "taskbench": ""}
BM25, TRAINED = "--retriever bm25", "--retriever retriever"
RETRIEVERS = {"bm25": BM25, "hybrid": "", "trained": TRAINED}
EVALUATIONS = {
    **{f"top1-{retriever}": f"g3/export {search}" for retriever, search in RETRIEVERS.items()},
    "sft-bm25": "g3/export --model sft",
    "sft-trained": f"g3/export --model sft {TRAINED}",
    "sft-trained-tau0": f"g3/export --model sft {TRAINED} --tau 0",
    "sft-planner-bm25": "g3/export --planner sft --selector top1",
    "sft-planner-trained": f"g3/export --planner sft --selector top1 {TRAINED}",
    "grpo-bm25": "g3/export --model grpo",
    **{
        f"top1-{retriever}-{name}": f"{name}/export {method} {search}"
        for name, method in TRANSFERS.items()
        for retriever, search in RETRIEVERS.items()
    },
    # The student keeps the number of candidates that it was trained with.
    **{
        f"sft-bm25-{name}": f"{name}/export {method.removesuffix(' --k 20')} --model sft --limit {SAMPLE}"
        for name, method in TRANSFERS.items()
    },
}
COMPARISONS = [
    ("sft-bm25", "top1-bm25"),
    ("sft-bm25", "sft-planner-bm25"),
    ("sft-trained", "sft-trained-tau0"),
    ("sft-trained", "sft-planner-trained"),
    ("grpo-bm25", "sft-bm25"),
    ("top1-trained", "sft-trained"),
]


def run(command: str, output: str) -> None:
    """Runs the command, after the steps whose output it names, unless its own output is there."""
    training = Run.load(Path(output))
    if training.finished if training else Path(output).exists():
        return
    arguments = shlex.split(command.format(data=shlex.quote(str(DATA))))
    for needed in arguments[2 if arguments[0] == "train" else 1 :]:
        if needed in STEPS and needed != output:
            run(STEPS[needed], needed)
    print("goldsift", shlex.join(arguments), file=sys.stderr)
    with redirect_stdout(sys.stderr):
        goldsift(arguments, standalone_mode=False)


def by_fixed_gold(name: str) -> list[str]:
    """Exact match, and that on gold sets which no training instruction has."""
    if not FIXED_GOLD.is_dir():
        return ["–", "–"]
    export, predicted = ExportFolder(FIXED_GOLD), {p.instruction_id: p.predicted for p in load_predictions(Path(name))}
    seen = {frozenset(row["gold"]) for row in export.rows("eval/train")}
    golds = {r["instruction_id"]: frozenset(r["gold"]) for r in export.rows("eval/test") if r["gold"]}
    hits = {key: gold == set(predicted[key]) for key, gold in golds.items() if key in predicted}
    return [as_percent(rate([*hits.values()])), f"{fmean(hit for k, hit in hits.items() if golds[k] not in seen):.1%}"]


def print_tables(reports: dict[str, dict[str, Any]]) -> None:
    columns = "Instructions | Gold of 0.1 | Its unseen sets | Curated gold | Raw gold | Recall@K"
    print(f"| Run | {columns} | Failures: P / R / S / F |\n{'|---' * 8}|")
    for name, report in reports.items():
        if EVALUATIONS[name].startswith("g3/"):
            cells = [
                f"`{name}` | {report['instructions']:,}",
                *by_fixed_gold(name),
                *(f"{report['exact_match'][gold]['rate']:.1%}" for gold in ("curated", "raw")),
                f"{report['recall_at_k']:.1%}",
                " / ".join(map(str, report["failures"].values())),
            ]
            print(f"| {' | '.join(cells)} |")
    print("\n| Run | Against | Instructions | Curated gold | p |\n|---|---|---|---|---|")
    for first, second in COMPARISONS:
        if first in reports and second in reports:
            figures = "{count} | {first:.1%} against {second:.1%} | {p_value:.2g}".format(**compare(first, second))
            print(f"| `{first}` | `{second}` | {figures} |")
    print(f"\n| Set | Instructions | {' | '.join(RETRIEVERS)} | `sft` against bm25 |\n{'|---' * 6}|")
    for name in TRANSFERS:
        if all(found := [reports.get(f"top1-{retriever}-{name}", {}) for retriever in RETRIEVERS]):
            cells = [f"{r['exact_match']['raw']['rate']:.1%} ({r['recall_at_k']:.1%})" for r in found]
            student = f"sft-bm25-{name}"
            test = compare(student, f"top1-bm25-{name}", "raw") if student in reports else None
            cells.append("{first:.0%} against {second:.0%} (p = {p_value:.2g})".format(**test) if test else "–")
            print(f"| {name} | {found[0]['instructions']:,} | {' | '.join(cells)} |")


def main(folder: str, pattern: str = "*") -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        for name, options in EVALUATIONS.items():
            if fnmatch(name, pattern):
                run(f"eval {options} --no-gap --replies replies.jsonl --out {name}", name)
        print_tables(load_reports({name: Path(name) for name in EVALUATIONS}))


if __name__ == "__main__":
    main(*sys.argv[1:])
