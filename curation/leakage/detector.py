"""Marks the spans of a text that the student could not have known from its prompt."""

import re
from collections.abc import Sequence

from curation.catalog import Catalog
from store.records import Leak, Substep, TextField

# Raise it when a change to the code changes what is flagged.
VERSION = 1


class LeakDetector:
    def __init__(self, catalog: Catalog, encoder: str) -> None:
        self.catalog = catalog

    def check_plan_text(
        self, field: TextField, index: int | None, text: str, instruction: str, gold: Sequence[str]
    ) -> list[Leak]:
        """For a draft, a rewrite or a substep: the student sees only the instruction when it writes these."""
        return [
            Leak(field=field, index=index, kind="name", start=m.start(), end=m.end(), quote=m[0], tool_id=tool)
            for tool in gold
            if (name := self.catalog[tool].service) and name.lower() not in instruction.lower()
            for m in re.finditer(re.escape(name), text)
        ]

    def check_select_reasoning(self, index: int, substep: Substep, instruction: str) -> list[Leak]:
        """The student sees the instruction, the substep and its candidates when it writes this."""
        return [
            Leak(field="select", index=index, kind="meta", start=m.start(), end=m.end(), quote=m[0])
            for m in re.finditer(r"\b(?:candidate|option) #?\d+", substep.reasoning, re.I)
        ]
