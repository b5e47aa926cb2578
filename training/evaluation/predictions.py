"""One instruction's answer beside its gold: a line of `predictions.jsonl`."""

from collections.abc import Collection
from typing import Literal

from pydantic import Field

from training.evaluation.dialogue import Answer, Step

Gold = Literal["curated", "raw", "audited"]
Failure = Literal["plan", "retrieval", "selection", "format"]


class Prediction(Answer):
    instruction_id: str
    instruction: str
    predicted: list[str]
    gold: list[str]
    raw_gold: list[str]
    audited_gold: list[str] | None = None
    # No training instruction has this curated gold set.
    unseen: bool = False
    # Why the curated gold was missed.
    failure: Failure | None = None
    # The substeps that name a gold tool which the instruction does not.
    leaky_substeps: list[str] = Field(default_factory=list)
    # The same retriever and selector, on the teacher's substeps.
    guided: Answer | None = None

    def against(self, gold: Gold) -> list[str] | None:
        """None where the instruction does not count. A person's verdict that no tool is needed does count."""
        return {"curated": self.gold or None, "raw": self.raw_gold or None, "audited": self.audited_gold}[gold]

    def correct(self, gold: Gold = "curated") -> bool:
        return matches(self, self.against(gold) or [])


def matches(answer: Answer, gold: Collection[str]) -> bool:
    return not answer.malformed and set(answer.tools) == set(gold)


def retrieved(steps: list[Step]) -> set[str]:
    return {tool for step in steps for tool in step.candidates}


def blame(answer: Answer, gold: Collection[str], reachable: Collection[str], planned: bool) -> Failure | None:
    """The earliest stage that went wrong. `reachable` is what the teacher's substeps retrieve. In a `planned`
    answer each substep stands for one tool."""
    if not gold or matches(answer, gold):
        return None
    if answer.malformed:
        return "format"
    if planned and len(answer.steps) < len(gold):
        return "plan"
    if missing := set(gold) - retrieved(answer.steps):
        return "plan" if planned and missing <= set(reachable) else "retrieval"
    needless = any(step.picked and not set(step.candidates) & set(gold) for step in answer.steps)
    surplus = set(gold) < set(answer.tools) and len(answer.steps) > len(gold)
    return "plan" if planned and (needless or surplus) else "selection"
