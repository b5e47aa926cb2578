"""Pairs on which annotators disagree. Whoever settles one does not see the machine's verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from curation.audit.items import tool_of
from curation.catalog import Catalog
from store import judgements, sources
from store.project import Project
from store.records import Decision, Instruction, Tool


class Dispute(NamedTuple):
    instruction: Instruction
    tool: Tool
    # The titles of the instruction's other gold tools.
    others: list[str]
    said: dict[str, str]
    notes: list[Decision]


def load_disputes(project: Project, catalog: Catalog, pairs: Sequence[tuple[str, str]]) -> list[Dispute]:
    ids = [instruction_id for instruction_id, _ in pairs]
    with project.read():
        instructions = {instruction.id: instruction for instruction in sources.instructions(project, ids)}
        decisions = judgements.standing(project, ids)
    disputes = []
    for instruction_id, tool_id in pairs:
        instruction = instructions[instruction_id]
        made = [decision for decision in decisions if decision.instruction_id == instruction_id]
        disputes.append(
            Dispute(
                instruction,
                tool_of(catalog, tool_id),
                others=[tool_of(catalog, tool).title for tool in instruction.gold if tool != tool_id],
                said={d.annotator: d.value for d in made if (d.kind, d.tool_id) == ("label", tool_id)},
                notes=[decision for decision in made if decision.kind == "note"],
            )
        )
    return disputes
