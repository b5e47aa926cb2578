"""Commands that work from an export: train, eval and select."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from goldsift.app.commands.shared import options

if TYPE_CHECKING:
    from goldsift.training.runs import Run

POSITIVE = click.IntRange(1)
export_argument = click.argument("export", type=click.Path(path_type=Path))
out_option = click.option("--out", required=True, type=click.Path(path_type=Path), help="The folder to write to.")
prompt_options = options(
    click.option("--k", type=POSITIVE, help="The most candidates in a Select prompt."),
    click.option("--doc-chars", type=click.IntRange(0), help="Characters of each description; 0 for whole documents."),
)


def _trl_fields(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    fields = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter("write it as FIELD=VALUE, such as use_vllm=true.")
        try:
            fields[name] = json.loads(text)
        except ValueError:
            fields[name] = text
    return fields


training_options = options(
    export_argument,
    out_option,
    click.option("--preset", default="cpu", metavar="cpu|qwen3-1.7b|qwen3-4b|qwen3-8b", help="[default: cpu]"),
    click.option("--model", help="A name on the hub, or a folder such as an earlier run's."),
    click.option("--max-steps", type=POSITIVE, help="Stop after this many updates."),
    click.option("--epochs", type=float, help="Train for this many passes instead."),
    click.option("--learning-rate", type=float),
    click.option("--batch-size", type=POSITIVE, help="Packs (SFT) or prompts (GRPO) in one update."),
    click.option("--lora-rank", type=click.IntRange(0), help="0 trains every parameter."),
    click.option("--lora-layers", type=float, help="The share of layers, from the top, that LoRA goes on."),
    click.option("--max-length", type=POSITIVE, help="Longer rows have their documents cut."),
    prompt_options,
    click.option("--reasoning/--no-reasoning", default=None, help="Learn the export's reasoning, if it has any."),
    click.option("--save-steps", type=POSITIVE, help="Updates between checkpoints."),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1)),
    click.option(
        "--trl", multiple=True, callback=_trl_fields, metavar="FIELD=VALUE", help="Set a field of TRL's config."
    ),
)

pipeline_options = options(
    export_argument,
    click.option(
        "--method",
        type=click.Choice(["workflow", "select", "react", "hierarchical", "search-r1"]),
        help="Plan-Retrieve-Select (the default), Select only, or a prompted baseline.",
    ),
    click.option("--model", help="A folder, a name on the hub, or a name at --base-url. Without it, no LLM is used."),
    click.option("--planner", metavar="clauses|MODEL", help="[default: --model, or else clauses]"),
    click.option("--selector", metavar="top1|MODEL", help="[default: --model, or else top1]"),
    click.option("--base-url", help="The OpenAI-compatible endpoint of --model."),
    click.option("--planner-url", help="The endpoint of --planner."),
    click.option("--selector-url", help="The endpoint of --selector."),
    click.option(
        "--retriever",
        help="hybrid, bm25, bm25-paper, okapi, dense or a trained one's folder. [default: hybrid without a model]",
    ),
    click.option("--tau", type=float, help="Candidates must score above this."),
    prompt_options,
    click.option(
        "--preset",
        type=click.Choice(["g3", "g2", "gorilla", "craft", "taskbench"]),
        help="The paper's retriever, τ, K and method for that benchmark.",
    ),
    click.option("--thinking/--no-thinking", default=None, help="[default: as the model was trained]"),
    click.option("--max-new-tokens", type=POSITIVE, help="The longest reply."),
    click.option("--no-context", "use_context", flag_value=False, default=True, help="Withhold earlier messages."),
    click.option("--replies", type=click.Path(dir_okay=False, path_type=Path), help="Keep and reuse replies here."),
)


@click.group()
def train() -> None:
    """Train a student or a retriever on an export. The same command again resumes from the last checkpoint."""


@train.command()
@training_options
@click.option("--pack-tokens", type=POSITIVE, help="The size of a pack of rows.")
@click.option("--plan-repeats", type=POSITIVE, help="How often each Plan row comes in a pass.")
def sft(export: Path, out: Path, **given: Any) -> None:
    """Fine-tune on the teacher's trajectories."""
    from goldsift.training.train import train_sft

    _print_run(train_sft(export, out, progress=True, **given), out)


@train.command()
@training_options
@click.option("--rollouts", type=click.IntRange(2), help="Replies sampled for each prompt.")
@click.option("--max-new-tokens", type=POSITIVE, help="The longest reply.")
def grpo(export: Path, out: Path, **given: Any) -> None:
    """Reinforce with the plan and select rewards. Give an SFT run's folder as --model."""
    from goldsift.training.train import train_grpo

    _print_run(train_grpo(export, out, progress=True, **given), out)


@train.command()
@export_argument
@out_option
@click.option("--model", help="An ONNX sentence encoder. [default: the export's]")
@click.option("--max-steps", type=POSITIVE, help="The most updates in each fold.")
@click.option("--seed", type=click.IntRange(0), default=0)
def retriever(export: Path, out: Path, model: str | None, max_steps: int | None, seed: int) -> None:
    """Fit the hybrid retriever to the export's training instructions. Needs no torch."""
    from goldsift.training.train import train_retriever

    _print_run(train_retriever(export, out, model=model, max_steps=max_steps, seed=seed, progress=True), out)


@click.command("eval")
@pipeline_options
@out_option
@click.option("--split", type=click.Choice(["validation", "test"]), help="[default: test, or else validation]")
@click.option("--limit", type=POSITIVE, help="Judge a fixed random sample of this many instructions.")
@click.option("--gap/--no-gap", default=True, help="Also run Select on the teacher's substeps. [default: on]")
def eval_command(export: Path, out: Path, **given: Any) -> None:
    """Judge a tool selector. Writes report.json and predictions.jsonl."""
    from goldsift.training.evaluation.evaluate import evaluate
    from goldsift.training.evaluation.report import lines

    _print_lines(lines(evaluate(export, out, progress=True, **given)))


@click.command("compare")
@click.argument("first", type=click.Path(path_type=Path))
@click.argument("second", type=click.Path(path_type=Path))
@click.option("--gold", type=click.Choice(["curated", "raw", "audited"]), default="curated", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def compare_command(first: Path, second: Path, gold: Any, as_json: bool) -> None:
    """Test whether two evaluations differ beyond chance. Give the folders that `eval` wrote."""
    from goldsift.training.evaluation.evaluate import compare
    from goldsift.training.evaluation.report import comparison_lines

    test = compare(first, second, gold)
    if as_json:
        click.echo(json.dumps(test))
    else:
        _print_lines(comparison_lines(test, str(first), str(second)))


@click.command()
@pipeline_options
@click.argument("instruction")
@click.option("--context", help="The earlier messages: JSON, a file of it, or lines such as 'user: …'.")
@click.option("--offered", multiple=True, metavar="TOOL", help="A tool that can be called. [default: all]")
@click.option("--json", "as_json", is_flag=True, help="Print the scores, substeps, candidates and replies too.")
def select(
    export: Path, instruction: str, context: str | None, offered: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Answer one instruction with the tools that it needs."""
    from goldsift.training.selector import Selector

    if not instruction.strip():
        raise click.BadParameter("it is empty.", param_hint="INSTRUCTION")
    # Unlike Path.is_file, this takes a text that is too long to be a name.
    if context and os.path.isfile(context):  # noqa: PTH113
        context = Path(context).read_text(encoding="utf-8-sig", errors="replace")
    elif context and context.endswith(".json") and " " not in context:
        raise click.BadParameter(f"there is no file {context}.", param_hint="--context")
    selector, request = Selector.load(export, **given), (instruction, context, offered or None)
    if as_json:
        answer = selector.explain(*request)
        click.echo(json.dumps({"predicted": answer.tools, "scores": answer.tool_scores, **answer.model_dump()}))
    elif hits := selector.select(*request):
        click.echo("\n".join(f"{hit.id}\t{hit.tool.title}" for hit in hits))
    else:
        click.echo("No tool fits.", err=True)


def _print_lines(lines: list[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in lines) + 2
    click.echo("\n".join(f"{label:<{width}}{value}" for label, value in lines))


def _print_run(run: "Run", out: Path) -> None:
    # Under torchrun, one process speaks for all.
    if os.environ.get("RANK", "0") == "0":
        click.echo("\n".join([f"Saved to {out}", *run.lines()]))


COMMANDS = [train, eval_command, compare_command, select]
