"""Fits an export's rows to the training settings. Each row that is changed or left out is counted."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from goldsift.curation.export.folder import ExportFolder, request_of
from goldsift.curation.student.actions import without_reasoning
from goldsift.curation.student.prompts import Message, select_prompt
from goldsift.errors import GoldsiftError
from goldsift.training.models import Chat
from goldsift.training.presets import TrainingSettings
from goldsift.training.runs import COUNTS

SHORTER_DOCUMENTS = (800, 400, 200, 100, 50, 20)


class Example(NamedTuple):
    row: dict[str, Any]
    prompt: list[int]
    # Empty for GRPO, which samples its own.
    completion: list[int]


def prompt_shape(export: ExportFolder, settings: TrainingSettings) -> tuple[int, int]:
    """The number of candidates and the length of documents that the student sees."""
    k, doc_chars = export.settings.retriever.k, export.settings.export.doc_chars
    return min(k, settings.k or k), doc_chars if settings.doc_chars is None else settings.doc_chars


def load_examples(
    export: ExportFolder, name: str, chat: Chat, settings: TrainingSettings
) -> tuple[list[Example], Counter[str]]:
    k, doc_chars = prompt_shape(export, settings)
    examples: list[Example] = []
    counts = Counter(used=0)
    for exported in export.rows(name):
        row = exported | {"candidates": exported["candidates"][:k]}
        right = {*row["gold"], *(tool for group in row["either"] for tool in group)}
        if row["stage"] == "select" and not set(row["gold"]) <= set(row["candidates"]):
            counts["beyond_k"] += 1
        elif row["stage"] == "select" and "completion" not in row and right.issuperset(row["candidates"]):
            counts["single_candidate"] += 1
        else:
            example, outcomes = _fitted(export, row, doc_chars, len(exported["candidates"]) > k, chat, settings)
            examples += [example] if example else []
            counts.update(outcomes)
    if not examples:
        reasons = "".join(f" {count:,} {COUNTS[reason]}." for reason, count in counts.items() if count)
        raise GoldsiftError(f"{export.path / name}.jsonl has no row to train on.{reasons}")
    return examples, counts


def _fitted(
    export: ExportFolder, row: dict[str, Any], doc_chars: int, fewer: bool, chat: Chat, settings: TrainingSettings
) -> tuple[Example | None, list[str]]:
    """The row with the longest documents that fit, and its keys of COUNTS."""
    written = row["completion"][0]["content"] if "completion" in row else ""
    written = written if settings.reasoning else without_reasoning(written)
    exported_chars = export.settings.export.doc_chars
    for trimmed, messages in enumerate(_ever_shorter(export, row, doc_chars)):
        # Select reasoning cites the exported prompt, so it goes where the student is shown less than that.
        less = fewer or (row["stage"] == "select" and messages != _select_prompt(export, row, exported_chars))
        reply = without_reasoning(written) if less else written
        prompt, completion = chat.prompt(messages), chat.completion(reply) if reply else []
        if len(prompt) + (len(completion) or settings.max_new_tokens) <= settings.max_length:
            outcomes = {"used": True, "trimmed": trimmed, "unreasoned": reply != written}
            return Example(row | {"prompt": messages}, prompt, completion), [key for key, on in outcomes.items() if on]
    return None, ["too_long"]


def _ever_shorter(export: ExportFolder, row: dict[str, Any], doc_chars: int) -> Iterator[list[Message]]:
    if row["stage"] == "plan":
        yield row["prompt"]
        return
    for chars in (doc_chars, *(chars for chars in SHORTER_DOCUMENTS if not doc_chars or chars < doc_chars)):
        yield _select_prompt(export, row, chars)


def _select_prompt(export: ExportFolder, row: dict[str, Any], doc_chars: int) -> list[Message]:
    tools, tokens = [export.catalog[tool] for tool in row["candidates"]], export.settings.export.context_tokens
    return select_prompt(row["instruction"], row["substep"], tools, doc_chars, request_of(row).context, tokens)
