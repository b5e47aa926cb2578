"""The local teacher as the stages see it. It makes no calls and never retries."""

from collections.abc import Sequence

from curation.teachers.local import LocalTeacher
from store.records import Evidence, Plan, Step, Substep


class LocalLesson:
    def __init__(self, teacher: LocalTeacher, instruction: str) -> None:
        self.teacher = teacher
        self.instruction = instruction
        self.name = teacher.name
        self.calls: list[str] = []

    async def judge(self, doubtful: Sequence[Evidence], certain: Sequence[str]) -> list[Evidence]:
        # The assessment already holds this teacher's verdicts.
        return list(doubtful)

    async def decompose(self, gold: Sequence[str], evidence: Sequence[Evidence], may_drop: bool) -> Plan:
        return await self.teacher.decompose(self.instruction, gold, evidence, may_drop)

    async def adapt(self, plan: Plan, gold: Sequence[str], evidence: Sequence[Evidence]) -> Plan:
        return await self.decompose(gold, evidence, False)

    async def word(self, step: Step, evidence: Sequence[Evidence], retry: str) -> str:
        return (await self.decompose([step.tool], evidence, False)).substeps[0].text if retry else step.text

    async def rewrite(self, substeps: Sequence[str], retry: str) -> str:
        return self.teacher.rewrite(substeps)

    async def explain(self, substeps: Sequence[Substep], retries: Sequence[str]) -> list[str]:
        return list(map(self.teacher.explain, substeps))
