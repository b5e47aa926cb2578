"""Plan, Retrieve, Select."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from curation.retrieval.base import Retriever
from curation.retrieval.trained import Trained
from curation.student.actions import parse_plan, parse_select
from curation.student.prompts import plan_prompt, select_prompt
from training.evaluation.dialogue import Answer, Dialogue, Question, Speaker, Step


@dataclass(frozen=True)
class Workflow:
    # A model, or a function from an instruction to its substeps.
    planner: Speaker | Callable[[str], list[str]]
    retriever: Retriever
    # None takes each substep's first candidate.
    selector: Speaker | None
    doc_chars: int

    def answer(self, instruction: str) -> Dialogue:
        if callable(self.planner):
            return (yield from self.follow(instruction, self.planner(instruction)))
        (reply,) = yield [Question(self.planner, plan_prompt(instruction))]
        substeps = parse_plan(reply)
        answer = Answer(malformed=True) if substeps is None else (yield from self.follow(instruction, substeps))
        answer.reply = reply
        return answer

    def follow(self, instruction: str, substeps: Sequence[str]) -> Dialogue:
        """Retrieve and Select for a given plan."""
        answer = Answer(steps=self.retrieve(instruction, substeps))
        steps = [step for step in answer.steps if step.candidates]
        if self.selector is None:
            for step in steps:
                step.picked = step.candidates[:1]
            return answer
        catalog = self.retriever.catalog
        prompts = [
            select_prompt(instruction, s.text, [catalog[t] for t in s.candidates], self.doc_chars) for s in steps
        ]
        replies = yield [Question(self.selector, prompt) for prompt in prompts]
        for step, reply in zip(steps, replies, strict=True):
            picks = parse_select(reply)
            step.reply, step.picked = reply, [pick for pick in picks or [] if pick in step.candidates]
            answer.malformed |= picks is None
        return answer

    def retrieve(self, instruction: str, substeps: Sequence[str]) -> list[Step]:
        texts, retriever = list(dict.fromkeys(substeps)), self.retriever
        found = retriever.search_plan(instruction, texts) if isinstance(retriever, Trained) else retriever.search(texts)
        return [Step(text=text, candidates=candidates.ids) for text, candidates in zip(texts, found, strict=True)]
