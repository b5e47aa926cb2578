"""What the stages ask of a teacher."""

from collections.abc import Sequence
from typing import Protocol

from store.records import Evidence, Plan, Substep


class Teacher(Protocol):
    name: str

    async def judge(self, instruction: str, pairs: Sequence[Evidence]) -> list[Evidence]:
        """The pairs, with this teacher's paraphrase verdicts."""

    async def decompose(
        self, instruction: str, gold: Sequence[str], evidence: Sequence[Evidence], may_drop: bool
    ) -> Plan:
        """Substeps and a draft. Unless `may_drop`, each gold tool gets a substep."""

    async def rewrite(self, instruction: str, substeps: Sequence[str]) -> str:
        """Plan reasoning, written without the gold in view."""

    async def explain(self, instruction: str, substeps: Sequence[Substep]) -> list[str]:
        """For each substep, why its tool is the one among its candidates."""
