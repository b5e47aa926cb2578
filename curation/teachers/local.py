"""The teacher that needs no LLM. Its substeps are the user's own clauses, and its reasoning is templated."""

from collections.abc import Sequence

from curation.catalog import Catalog, summary
from curation.text.clauses import clauses
from curation.text.encoder import load_encoder
from store.records import LOCAL, Evidence, Plan, Step, Substep


class LocalTeacher:
    name = LOCAL

    def __init__(self, catalog: Catalog, encoder: str) -> None:
        self.catalog = catalog
        self.encoder_name = encoder

    async def judge(self, instruction: str, pairs: Sequence[Evidence]) -> list[Evidence]:
        # The assessment already holds this teacher's verdicts.
        return list(pairs)

    async def decompose(
        self, instruction: str, gold: Sequence[str], evidence: Sequence[Evidence], may_drop: bool
    ) -> Plan:
        pairs = {pair.tool_id: pair for pair in evidence}
        steps = [
            Step(text=pairs[tool].clause if tool in pairs else self._nearest(instruction, tool), tool=tool)
            for tool in gold
            if not may_drop or pairs[tool].own_clause
        ]
        return Plan(substeps=sorted(steps, key=lambda step: instruction.find(step.text)))

    async def rewrite(self, instruction: str, substeps: Sequence[str]) -> str:
        count = len(substeps)
        return "The user asks for one thing." if count == 1 else f"The user asks for {count} things."

    async def explain(self, instruction: str, substeps: Sequence[Substep]) -> list[str]:
        return [f"{self.catalog[substep.tool].title} fits this substep." for substep in substeps]

    def _nearest(self, instruction: str, tool_id: str) -> str:
        requests = clauses(instruction)
        vectors = load_encoder(self.encoder_name).encode([summary(self.catalog[tool_id]), *requests])
        return requests[(vectors[1:] @ vectors[0]).argmax()]
