"""The hierarchical baseline: with no retriever, the model walks from categories to services to APIs."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence

from curation.catalog import Catalog
from curation.student.actions import parse_select
from curation.student.escaping import as_text, id_literal
from curation.student.prompts import chat, tool_lines
from store.records import Tool
from training.evaluation.dialogue import Answer, Dialogue, Question, Speaker, Step

MAX_CATEGORIES, MAX_SERVICES, MAX_APIS, DOC_CHARS = 3, 6, 15, 200
_FORMAT = 'Answer with {"name": "SELECT", "ids": ["..."]}'
REFLECT = (
    "These tools were chosen for the request. Keep only those that it needs. "
    f'Add the id "MORE" if part of the request still has no tool. {_FORMAT}'
)

Groups = Mapping[str, list[Tool]]


class _Malformed(Exception):
    pass


def hierarchical(instruction: str, model: Speaker, catalog: Catalog) -> Dialogue:
    walk = _Walk(f"Request: {as_text(instruction)}", model)
    try:
        yield from walk.descend(catalog.tools)
        # One round of reflection: drop what is not needed, and look once more among the services not yet opened.
        chosen = tool_lines((catalog[tool] for tool in walk.answer.tools), DOC_CHARS)
        (kept,) = yield from walk.ask(REFLECT, [chosen])
        for step in walk.answer.steps:
            step.picked = [tool for tool in step.picked if tool in kept]
        if "MORE" in kept:
            walk.request += "\nAlready chosen:\n" + tool_lines((catalog[tool] for tool in walk.answer.tools), DOC_CHARS)
            opened = {tool for step in walk.answer.steps for tool in step.candidates}
            yield from walk.descend([tool for tool in catalog if tool.id not in opened])
    except _Malformed:
        walk.answer.malformed = True
    return walk.answer


class _Walk:
    def __init__(self, request: str, model: Speaker) -> None:
        self.request, self.model, self.answer = request, model, Answer()

    def descend(self, tools: Sequence[Tool]) -> Generator[list[Question], list[str], None]:
        everything = [_grouped(tools, lambda tool: tool.category)] if tools else []
        categories = yield from self._narrow("categories", MAX_CATEGORIES, everything)
        by_service = [_grouped(members, lambda tool: tool.service) for _, members in categories]
        services = yield from self._narrow("services", MAX_SERVICES, by_service)
        listings = [tool_lines(members, DOC_CHARS) for _, members in services]
        system = f"Pick the APIs that the request needs: at most {MAX_APIS}, or none. {_FORMAT}"
        for (name, members), picks in zip(services, (yield from self.ask(system, listings)), strict=True):
            ids = [tool.id for tool in members]
            self.answer.steps.append(Step(text=name, candidates=ids, picked=[p for p in picks if p in ids][:MAX_APIS]))

    def ask(self, system: str, listings: list[str]) -> Generator[list[Question], list[str], list[list[str]]]:
        replies = yield [Question(self.model, chat(system, f"{self.request}\nOptions:\n{text}")) for text in listings]
        chosen = []
        for reply in replies:
            self.answer.reply = reply
            if (picks := parse_select(reply)) is None:
                raise _Malformed
            chosen.append(list(dict.fromkeys(picks)))
        return chosen

    def _narrow(
        self, level: str, limit: int, menus: list[Groups]
    ) -> Generator[list[Question], list[str], list[tuple[str, list[Tool]]]]:
        system = f"Pick the {level} that may hold tools for the request: at most {limit}. {_FORMAT}"
        listings = ["\n".join(_group_line(name, tools) for name, tools in menu.items()) for menu in menus]
        return [
            (name, menu[name])
            for menu, picks in zip(menus, (yield from self.ask(system, listings)), strict=True)
            for name in [pick for pick in picks if pick in menu][:limit]
        ]


def _grouped(tools: Iterable[Tool], name_of: Callable[[Tool], str]) -> Groups:
    groups = defaultdict(list)
    for tool in tools:
        groups[name_of(tool) or "Other"].append(tool)
    return groups


def _group_line(name: str, tools: list[Tool]) -> str:
    contents = " ".join(", ".join(tool.name for tool in tools).split())
    return f"{id_literal(name)}: {as_text(contents[:DOC_CHARS])}"
