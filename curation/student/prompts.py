"""The student's two prompts."""

from collections.abc import Iterable

from curation.student.actions import MAX_SUBSTEPS
from curation.student.escaping import as_text, id_literal
from store.records import Tool

Message = dict[str, str]

PLAN_SYSTEM = (
    f"Split the request into at most {MAX_SUBSTEPS} substeps, each naming one capability that a tool could "
    'provide. Answer with {"name": "PLAN", "substeps": [{"text": "..."}]}'
)
SELECT_SYSTEM = 'Pick the one tool that serves the substep. Answer with {"name": "SELECT", "ids": ["..."]}'


def plan_prompt(instruction: str) -> list[Message]:
    return _chat(PLAN_SYSTEM, as_text(instruction))


def select_prompt(instruction: str, substep: str, candidates: Iterable[Tool], doc_chars: int) -> list[Message]:
    tools = "\n".join(tool_line(tool, doc_chars) for tool in candidates)
    return _chat(SELECT_SYSTEM, f"Request: {as_text(instruction)}\nTools:\n{tools}\nSubstep: {as_text(substep)}")


def tool_line(tool: Tool, doc_chars: int) -> str:
    """A tool's id, name and the start of its description; with `doc_chars` 0, its whole documentation."""
    if doc_chars:
        text = " ".join(tool.description.split())
        if len(text) > doc_chars:
            text = text[: doc_chars + 1].rsplit(" ", 1)[0][:doc_chars]
    else:
        parameters = "; ".join(f"{p.name}: {p.description}".removesuffix(": ") for p in tool.parameters)
        extras = {"Category": tool.category, "Parameters": parameters, "Returns": tool.returns}
        text = " | ".join([tool.description, *(f"{label}: {value}" for label, value in extras.items() if value)])
    # One line for each tool, so that no description can pose as another candidate.
    return f"{id_literal(tool.id)} " + as_text(" ".join(f"{tool.title}: {text}".split()).removesuffix(":"))


def _chat(system: str, user: str) -> list[Message]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]
