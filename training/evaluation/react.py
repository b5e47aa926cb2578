"""The ReAct baseline: a short plan, then for each substep the model searches until it picks a tool or skips."""

from collections.abc import Generator

from curation.retrieval.base import Retriever
from curation.student.actions import parse_action, parse_plan, parse_select, plan_reply
from curation.student.escaping import as_text
from curation.student.prompts import chat, tool_lines, turn
from training.evaluation.dialogue import Answer, Dialogue, Question, Speaker, Step

MAX_SUBSTEPS, MAX_SEARCHES, RESULTS = 5, 4, 10

PLAN = f"""Split the request into at most {MAX_SUBSTEPS} substeps, each of which one tool could do. Two examples:

Request: My ferry leaves Tallinn at nine. Will it be windy, and what is 40 euros in kronor?
{plan_reply(["get the wind forecast for a city", "convert an amount between currencies"])}

Request: Our book club meets on Friday. Find reviews of Middlemarch for me.
{plan_reply(["find reviews of a book"])}"""

ACT = f"""Find the tool for one substep. Think briefly, then answer with one action:
{{"name": "SEARCH", "query": "..."}} shows the {RESULTS} best tools. You have {MAX_SEARCHES} searches.
{{"name": "SELECT", "ids": ["..."]}} picks one tool that a search showed.
{{"name": "SKIP"}} gives up on the substep."""


def react(instruction: str, model: Speaker, retriever: Retriever, doc_chars: int) -> Dialogue:
    (reply,) = yield [Question(model, chat(PLAN, f"Request: {as_text(instruction)}"))]
    substeps = parse_plan(reply)
    answer = Answer(reply=reply, malformed=substeps is None)
    for text in (substeps or [])[:MAX_SUBSTEPS]:
        answer.steps.append(Step(text=text))
        if not (yield from _act(instruction, answer.steps[-1], model, retriever, doc_chars)):
            answer.malformed = True
            break
    return answer


def _act(
    instruction: str, step: Step, model: Speaker, retriever: Retriever, doc_chars: int
) -> Generator[list[Question], list[str], bool]:
    """Fills in the step, and says whether every reply parsed. A search beyond the limit skips the substep."""
    messages = chat(ACT, f"Request: {as_text(instruction)}\nSubstep: {as_text(step.text)}")
    for left in range(MAX_SEARCHES, -1, -1):
        (step.reply,) = yield [Question(model, messages)]
        match parse_action(step.reply):
            case {"name": "SEARCH", "query": str(query)} if left:
                found = retriever.search([query], RESULTS)[0].ids
                step.candidates = list(dict.fromkeys(step.candidates + found))
                results = tool_lines((retriever.catalog[tool] for tool in found), doc_chars) or "Nothing found."
                messages = [*messages, *turn(step.reply, f"{results}\nSearches left: {left - 1}")]
            case {"name": "SKIP"} | {"name": "SEARCH", "query": str()}:
                break
            case _:
                picks = parse_select(step.reply)
                step.picked = [pick for pick in picks or [] if pick in step.candidates][:1]
                return picks is not None
    return True
