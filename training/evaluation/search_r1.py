"""The Search-R1-style baseline: no plan, but one stream of thoughts and searches that ends in an answer."""

from curation.retrieval.base import Retriever
from curation.student.actions import parse_select
from curation.student.escaping import as_text
from curation.student.prompts import chat, tool_lines, turn
from training.evaluation.dialogue import Answer, Dialogue, Question, Speaker, Step

MAX_SEARCHES, RESULTS = 6, 10
OPEN, CLOSE = "<search>", "</search>"

SYSTEM = f"""Find every tool that the request needs. Think inside <think></think>. To see the {RESULTS} best tools \
for a query, write {OPEN}query{CLOSE} and wait. You have {MAX_SEARCHES} searches. \
End with {{"name": "SELECT", "ids": ["..."]}}. An example:

Request: Will it be windy in Tallinn tomorrow?
<think>I need a forecast.</think>{OPEN}wind forecast for a city{CLOSE}
<information>
Breeze / outlook: Wind and rain for the next three days. "w1"
Breeze / archive: Past weather. "w2"
</information>
<think>The first looks ahead, and nothing else is asked.</think>{{"name": "SELECT", "ids": ["w1"]}}"""


def search_r1(instruction: str, model: Speaker, retriever: Retriever, doc_chars: int) -> Dialogue:
    answer = Answer()
    messages = chat(SYSTEM, f"Request: {as_text(instruction)}")
    for left in range(MAX_SEARCHES, -1, -1):
        # The reply stops where a search ends, so the model cannot make up the results.
        (answer.reply,) = yield [Question(model, messages, CLOSE)]
        if OPEN not in answer.reply or not left:
            break
        query = answer.reply.rpartition(OPEN)[2].strip()
        found = retriever.search([query], RESULTS)[0].ids
        answer.steps.append(Step(text=query, candidates=found, reply=answer.reply + CLOSE))
        results = tool_lines((retriever.catalog[tool] for tool in found), doc_chars)
        seen = f"<information>\n{results}\n</information>\nSearches left: {left - 1}"
        messages = [*messages, *turn(answer.reply + CLOSE, seen)]
    picks = parse_select(answer.reply)
    answer.malformed = picks is None
    for step in answer.steps:
        step.picked = [pick for pick in picks or [] if pick in step.candidates]
    return answer
