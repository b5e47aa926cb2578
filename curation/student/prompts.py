"""The student's two prompts."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from goldsift import records
from goldsift.curation.student.actions import MAX_SUBSTEPS
from goldsift.curation.student.escaping import as_text, id_literal
from goldsift.curation.text import clauses
from goldsift.curation.text.phrasing import VERB
from goldsift.llm.completions import BYTES_PER_TOKEN
from goldsift.records import Tool
from goldsift.settings import ExportSettings

Message = dict[str, str]

PLAN_SYSTEM = (
    f"Split the request into at most {MAX_SUBSTEPS} substeps, each naming one capability that a tool could "
    'provide. Answer with {"name": "PLAN", "substeps": [{"text": "..."}]}'
)
SELECT_SYSTEM = 'Pick the one tool that serves the substep. Answer with {"name": "SELECT", "ids": ["..."]}'

CONTEXT_TOKENS = ExportSettings().context_tokens
# The most of a context's budget that one message may take. Rules and tool results are long and say little.
_SHARES = {"user": 1 / 3, "assistant": 1 / 3}
_OTHER_SHARE = 1 / 8
# A Plan prompt names the tools on offer if there are no more than this.
MOST_OFFERED = 16
_FILLER = re.compile(
    r"^(?:this|the) (?:api |rest )?(?:api|endpoint|function|method|tool|call) "
    r"(?:(?:allows|enables|lets) (?:you|users?|developers) (?:to )?|(?:is|can be) used to |will |"
    r"(?!is |has |belongs )(?=\w+s ))",
    re.IGNORECASE,
)
_LABEL = re.compile(r"^(?:tool )?description: ", re.IGNORECASE)
_ACTION = re.compile(rf"(?:{VERB}|search|list|return)(?:e?s)?\b", re.IGNORECASE)


def plan_prompt(
    instruction: str,
    context: Sequence[records.Message] = (),
    offered: Collection[Tool] | None = None,
    context_tokens: int = CONTEXT_TOKENS,
) -> list[Message]:
    """Whether anything needs a tool can depend on what is on offer, so a short list is shown by name."""
    opening = _opening(context, context_tokens)
    if offered is not None and len(offered) <= MOST_OFFERED:
        names = sorted({one_line(tool.title) for tool in offered})
        opening += f"On offer: {'; '.join(names) or 'nothing'}\n"
    return chat(PLAN_SYSTEM, f"{opening}Request: {as_text(instruction)}" if opening else as_text(instruction))


def select_prompt(
    instruction: str,
    substep: str,
    candidates: Iterable[Tool],
    doc_chars: int,
    context: Sequence[records.Message] = (),
    context_tokens: int = CONTEXT_TOKENS,
    ids_last: bool = False,
) -> list[Message]:
    # The substep comes late, so that an instruction's prompts begin alike and that part is computed once.
    asked = f"{request_text(instruction, context, context_tokens)}\nSubstep: {as_text(substep)}"
    return chat(SELECT_SYSTEM, f"{asked}\nTools:\n{tool_lines(candidates, doc_chars, ids_last)}")


def request_text(instruction: str, context: Sequence[records.Message] = (), tokens: int = CONTEXT_TOKENS) -> str:
    return f"{_opening(context, tokens)}Request: {as_text(instruction)}"


def _opening(context: Sequence[records.Message], tokens: int) -> str:
    lines = context_text(context, tokens)
    return f"Earlier:\n{lines}\n" if lines else ""


def context_text(context: Sequence[records.Message], tokens: int = CONTEXT_TOKENS) -> str:
    """The conversation so far within about `tokens`, as lines of `role: text`. Empty if there is none."""
    return "\n".join(one_line(f"{message.role}: {message.content}") for message in fit_context(context, tokens))


def fit_context(context: Sequence[records.Message], tokens: int = CONTEXT_TOKENS) -> list[records.Message]:
    """The latest messages that fit, each shortened, and the user's first one, which states the task.
    Fitting the result again changes nothing."""
    said = [message for message in context if message.content and not message.content.isspace()]
    first = [at for at, message in enumerate(said) if message.role == "user"][:1]
    latest = range(len(said) - 1, -1, -1)
    budget = room = tokens * BYTES_PER_TOKEN
    kept = {}
    for at in dict.fromkeys([*latest[:1], *first, *latest]):
        role = said[at].role
        text = _shortened(said[at].content, int(budget * _SHARES.get(role, _OTHER_SHARE)), both_ends=role in _SHARES)
        room -= len(f"{role}: {text}\n".encode())
        if room < 0:
            break
        kept[at] = records.Message(role=role, content=text)
    return [kept[at] for at in sorted(kept)]


def _shortened(text: str, room: int, both_ends: bool) -> str:
    """At most `room` bytes. A person or an agent usually puts the question last."""
    whole = " ".join(text.split()).encode()
    if len(whole) <= room:
        return whole.decode()
    room = max(room - len(" … ".encode()), 0)
    tail = room // 2 if both_ends else 0
    start, end = (part.decode(errors="ignore").strip() for part in (whole[: room - tail], whole[len(whole) - tail :]))
    return f"{start} … {end}".strip()


def one_line(text: str) -> str:
    """So that no user's text can pose as another line of the prompt, or as a control token."""
    return as_text(" ".join(text.split()))


def tool_lines(tools: Iterable[Tool], doc_chars: int, ids_last: bool = False) -> str:
    """One line for each tool: its name, its id and the start of its description; with `doc_chars` 0, all its
    documentation. `ids_last` is the layout that the students of version 0.1 learned."""
    tools = list(tools)
    texts = _openings(tools, doc_chars) if doc_chars else map(_documentation, tools)
    layout = "{0}: {2} {1}" if ids_last else "{0} {1}: {2}"
    return "\n".join([_line(layout, tool.title, tool.id, text) for tool, text in zip(tools, texts, strict=True)])


# Prompts show the same tools again and again.
@lru_cache(maxsize=16_384)
def _line(layout: str, title: str, tool_id: str, text: str) -> str:
    return (layout if text else "{0} {1}").format(one_line(title), id_literal(tool_id), one_line(text))


def _documentation(tool: Tool) -> str:
    parameters = "; ".join(f"{p.name}: {p.description}".removesuffix(": ") for p in tool.parameters)
    extras = {"Category": tool.category, "Parameters": parameters, "Returns": tool.returns}
    return " | ".join([tool.description, *(f"{label}: {value}" for label, value in extras.items() if value)])


def _openings(tools: Sequence[Tool], chars: int) -> list[str]:
    """Opening sentences that several of the tools share make way, unless they say what the tools do."""
    descriptions = [_sentences(tool.description) for tool in tools]
    counts = Counter(sentence for sentences in set(descriptions) for sentence in sentences[:-1])
    openings = []
    for sentences in descriptions:
        while len(sentences) > 1 and counts[sentences[0]] > 1 and not _says_what_it_does(sentences[0]):
            sentences = sentences[1:]
        openings.append(_cut(sentences, chars))
    return openings


@lru_cache(maxsize=16_384)
def _says_what_it_does(sentence: str) -> bool:
    return bool(_ACTION.match(_FILLER.sub("", sentence)))


@lru_cache(maxsize=16_384)
def _sentences(description: str) -> tuple[str, ...]:
    return tuple(_LABEL.sub("", sentence) for sentence in clauses.sentences(" ".join(description.split())))


@lru_cache(maxsize=16_384)
def _cut(sentences: tuple[str, ...], chars: int) -> str:
    """At the end of a sentence if that uses half of the room, and otherwise at a word, with a mark."""
    if len(text := " ".join(sentences)) <= chars:
        return text
    if len(text := _FILLER.sub("", text)) <= chars:
        return text
    if (end := max((end for _, end in clauses.sentence_spans(text) if end <= chars), default=0)) > chars / 2:
        return text[:end]
    return text[: chars + 1].rsplit(" ", 1)[0][:chars] + "…"


def chat(system: str, user: str) -> list[Message]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def turn(reply: str, answer: str) -> list[Message]:
    """What a model said, and what it is told in return."""
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": answer}]
