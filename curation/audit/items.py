"""What an annotator is shown of one instruction. A blind item holds nothing that the machine or others said."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from curation.audit.order import BLIND, Queue
from curation.catalog import Catalog
from store import cases, judgements
from store.project import Project
from store.records import Case, Decision, Instruction, Tool, Unserved, Verdict


@dataclass
class Item:
    instruction: Instruction
    # The label that each tool starts with, and the annotator's note.
    marks: dict[str, str]
    note: str
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    unserved: list[Unserved] = field(default_factory=list)
    # Why it was sent to the audit.
    reasons: list[str] = field(default_factory=list)


def tool_of(catalog: Catalog, gold: str) -> Tool:
    """Gold that names no tool of the catalog stands under that name."""
    return catalog[gold] if gold in catalog else Tool(id=gold, name=gold)


def load_items(project: Project, ids: Sequence[str], annotator: str, queue: Queue) -> list[Item]:
    if not ids:
        return []
    with project.read():
        found, decisions = cases.load(project, ids), judgements.standing(project, ids)
        verdicts = judgements.machine_verdicts(project, ids)
    return [
        _item(
            case,
            [decision for decision in decisions if decision.instruction_id == case.instruction.id],
            {verdict.tool_id: verdict for verdict in verdicts if verdict.instruction_id == case.instruction.id},
            annotator,
            queue,
        )
        for case in found
    ]


def _item(case: Case, decisions: list[Decision], verdicts: dict[str, Verdict], annotator: str, queue: Queue) -> Item:
    own = [decision for decision in decisions if decision.annotator == annotator]
    note = next((decision.value for decision in own if decision.kind == "note"), "")
    marks = {d.tool_id: d.value for d in own if d.kind == "label" and (queue not in BLIND or d.queue in BLIND)}
    if queue in BLIND:
        return Item(case.instruction, marks, note)
    proposed = {
        tool: "needed" if verdict.kept else "redundant" if verdict.stage == "decomposition" else str(verdict.doubt)
        for tool, verdict in verdicts.items()
        if tool not in case.instruction.contested
    }
    unserved = case.assessment.unserved if case.assessment else []
    reasons = [decision.value for decision in decisions if decision.kind == "suspect"]
    return Item(case.instruction, proposed | marks, note, verdicts, unserved, reasons)
