"""Plan, Retrieve and Select, or a prompted baseline, put together from the options of `eval` and `select`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from goldsift.curation.export.folder import ExportFolder
from goldsift.curation.retrieval import HYBRID
from goldsift.curation.retrieval.base import Candidates, Request, Retriever
from goldsift.curation.retrieval.hybrid import Hybrid
from goldsift.curation.student.actions import parse_plan, parse_select, select_reply
from goldsift.curation.student.prompts import CONTEXT_TOKENS, Message, plan_prompt, select_prompt
from goldsift.curation.text.clauses import clauses
from goldsift.errors import GoldsiftError
from goldsift.personal_data import mask_together
from goldsift.settings import RetrieverSettings, Section, first_problem
from goldsift.training.baselines import hierarchical, react, search_r1
from goldsift.training.chat_models import InProcess, open_chat_model
from goldsift.training.dialogue import Answer, Ask, ChatModel, Dialogue, Search, converse
from goldsift.training.runs import Run

NO_PLAN = "none"
CLAUSES, TOP1 = "clauses", "top1"
# The paper's settings for each benchmark.
PRESETS: dict[str, dict[str, Any]] = {
    "g3": {"tau": 3, "k": 15},
    "g2": {"tau": 3, "k": 15},
    "gorilla": {"tau": 3, "k": 20, "method": "select"},
    "craft": {"tau": 2, "k": 20, "method": "select"},
    "taskbench": {"tau": 0, "k": 15},
}
PAPER_RETRIEVER = "bm25-paper"


class Choices(Section):
    """What is None follows the model's training, or else the export."""

    method: Literal["workflow", "select", "react", "hierarchical", "search-r1"] = "workflow"
    model: str | None = None
    planner: str | None = None
    selector: str | None = None
    base_url: str | None = None
    planner_url: str | None = None
    selector_url: str | None = None
    retriever: str | None = None
    tau: float | None = None
    k: int | None = None
    doc_chars: int | None = None
    # False withholds the conversation, which shows what it is worth.
    use_context: bool = True
    thinking: bool | None = None
    max_new_tokens: int | None = None
    replies: Path | None = None


def choices_for(preset: str | None = None, **given: Any) -> Choices:
    if preset and preset not in PRESETS:
        raise GoldsiftError(f"The preset {preset} is not one of {', '.join(PRESETS)}.")
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in given.items()}
    values = {"retriever": PAPER_RETRIEVER, **PRESETS[preset]} if preset else {}
    # The paper's thresholds are on the scale of its own retriever.
    if given.get("retriever") not in (None, PAPER_RETRIEVER):
        values.pop("tau", None)
    try:
        return Choices(**values | {name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise GoldsiftError(first_problem(error)) from error


@dataclass(frozen=True)
class Workflow:
    # A model, CLAUSES or NO_PLAN.
    planner: ChatModel | str
    retriever: Retriever
    # None takes each substep's first candidate.
    selector: ChatModel | None
    doc_chars: int
    context_tokens: int = CONTEXT_TOKENS
    ids_last: bool = False
    # A small student miscopies ids of a kind that it was not trained on. This asks which of some replies it meant.
    likeliest: Callable[[list[Message], Sequence[str]], int | None] | None = None

    def answer(self, request: Request) -> Dialogue:
        if isinstance(self.planner, str):
            return (yield from self._select(request, self._unplanned(request)))
        offered = None if request.offered is None else [self.retriever.catalog[tool] for tool in request.offered]
        prompt = plan_prompt(request.instruction, request.context, offered, self.context_tokens)
        (reply,) = yield [Ask(self.planner, prompt)]
        substeps = parse_plan(reply)
        answer = Answer(malformed=True) if substeps is None else (yield from self.follow(request, substeps))
        answer.reply = reply
        return answer

    def follow(self, request: Request, substeps: Sequence[str]) -> Dialogue:
        """Retrieve and Select for a given plan."""
        return (yield from self._select(request, self.retrieve(request, substeps)))

    def retrieve(self, request: Request, substeps: Sequence[str]) -> list[Search]:
        texts = list(dict.fromkeys(substeps))
        return list(map(_search, texts, self.retriever.search(texts, **request._asdict())))

    def _unplanned(self, request: Request) -> list[Search]:
        if not isinstance(self.retriever, Hybrid):
            whole = self.planner == NO_PLAN
            return self.retrieve(request, [request.instruction] if whole else clauses(request.instruction))
        # It has learned which clauses, and which parts of them, need a tool.
        if self.planner == CLAUSES:
            return [_search(*found) for found in self.retriever.choose(request)]
        if not self.selector and not self.retriever.choose(request):
            return []
        return [_search(request.instruction, self.retriever.shortlist(request, self.retriever.settings.k))]

    def _select(self, request: Request, searches: list[Search]) -> Dialogue:
        answer, steps = Answer(steps=searches), [step for step in searches if step.candidates]
        if self.selector is None:
            for step in steps:
                # A tool that is listed only for being on offer is not picked.
                step.picked = step.candidates[:1] if step.scores[0] > self.retriever.tau else []
            return answer
        shape = self.doc_chars, request.context, self.context_tokens, self.ids_last
        prompts = [
            select_prompt(
                request.instruction, step.text, map(self.retriever.catalog.__getitem__, step.candidates), *shape
            )
            for step in steps
        ]
        replies = yield [Ask(self.selector, prompt) for prompt in prompts]
        for step, prompt, reply in zip(steps, prompts, replies, strict=True):
            picks = parse_select(reply)
            if self.likeliest and picks != [] and set(picks or []).isdisjoint(step.candidates):
                meant = self.likeliest(prompt, list(map(select_reply, step.candidates)))
                picks = picks if meant is None else [step.candidates[meant]]
            step.reply, step.picked = reply, [pick for pick in picks or [] if pick in step.candidates]
            answer.malformed |= picks is None
        return answer


def _search(text: str, found: Candidates) -> Search:
    return Search(text=text, candidates=found.ids, scores=found.scores)


class Pipeline:
    def __init__(self, export: ExportFolder, choices: Choices) -> None:
        self.export, self.choices = export, choices
        self.planner = NO_PLAN if choices.method == "select" else choices.planner or choices.model or CLAUSES
        self.selector = choices.selector or choices.model or TOP1
        self.is_workflow = choices.method in ("workflow", "select")
        self._check()

        @cache
        def model(name: str, url: str | None) -> ChatModel:
            url = url or (choices.base_url if name == choices.model or not choices.model else None)
            return open_chat_model(name, url, choices.thinking, choices.max_new_tokens, choices.replies)

        models = [name for name in (self.planner, self.selector) if name not in (NO_PLAN, CLAUSES, TOP1)]
        runs = {name: Run.load(Path(name)) for name in models}
        student, planner, exported = runs.get(self.selector), runs.get(self.planner), export.settings.export
        # A language model learned from the export's candidates. Without one, BM25 could neither plan nor abstain.
        by_default = not models and choices.tau is None and export.settings.retriever.name == RetrieverSettings().name
        name = choices.retriever or (HYBRID if by_default else None)
        trained, tau = Run.load(Path(name or export.settings.retriever.name)), choices.tau
        if planner and trained and tau is None:
            tau = planner.settings.get("trained_tau")
        retriever = export.retriever(name, tau, choices.k or (student.k if student else None))
        selector = model(self.selector, choices.selector_url) if self.selector in models else None
        self.workflow = Workflow(
            planner=model(self.planner, choices.planner_url) if self.planner in models else self.planner,
            retriever=retriever,
            selector=selector,
            doc_chars=_first(choices.doc_chars, student and student.doc_chars, exported.doc_chars),
            context_tokens=_first(*(run and run.context_tokens for run in (student, planner)), exported.context_tokens),
            ids_last=bool(student and student.context_tokens is None),
            likeliest=selector.likeliest if student and isinstance(selector, InProcess) else None,
        )
        # A part that goldsift trained is shown what it learned from, and any other what the export holds.
        parts = [*runs.values(), *filter(None, [trained])] or [None]
        self.masks = any(run.masked if run else export.settings.personal_data == "mask" for run in parts)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return converse([self._dialogue(self.prepared(request)) for request in requests])

    def prepared(self, request: Request) -> Request:
        """The request as the pipeline's parts are to see it."""
        context = request.context if self.choices.use_context else []
        if not self.masks:
            return request._replace(context=context)
        (*said, instruction), _ = mask_together([*(message.content for message in context), request.instruction])
        context = [message.model_copy(update={"content": text}) for message, text in zip(context, said, strict=True)]
        return Request(instruction, context, request.offered)

    def describe(self) -> dict[str, Any]:
        retriever = self.workflow.retriever
        return {
            "method": self.choices.method,
            "planner": self.planner,
            "selector": self.selector,
            "retriever": retriever.settings.name,
            "tau": retriever.tau,
            "k": retriever.settings.k,
            "doc_chars": self.workflow.doc_chars,
            "use_context": self.choices.use_context,
        }

    def _dialogue(self, request: Request) -> Dialogue:
        workflow, model = self.workflow, self.workflow.selector
        if self.is_workflow or model is None:
            return workflow.answer(request)
        if self.choices.method == "hierarchical":
            return hierarchical(request, model, self.export.catalog)
        baseline = react if self.choices.method == "react" else search_r1
        return baseline(request, model, workflow.retriever, workflow.doc_chars)

    def _check(self) -> None:
        choices = self.choices
        if not self.is_workflow and (not choices.model or choices.planner or choices.selector):
            raise GoldsiftError(f"The {choices.method} baseline takes one --model, and no --planner or --selector.")
        if choices.base_url and not (choices.model or choices.planner or choices.selector):
            raise GoldsiftError("--base-url needs --model, the model's name at that endpoint.")


def _first(*values: object) -> int:
    return next(value for value in values if isinstance(value, int))
