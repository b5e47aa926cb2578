"""The local teacher as a run sees it. Its reasoning is a template, which is exported only on demand."""

from collections.abc import Sequence

from goldsift.catalog import Catalog
from goldsift.curation.leakage.checks import Checks
from goldsift.curation.teachers.base import Explanation, Outline, Teacher, TeacherSession
from goldsift.curation.teachers.local.planner import Planner
from goldsift.curation.teachers.local.tools import Tools
from goldsift.curation.text.words import content_words, stem
from goldsift.records import LOCAL, Evidence, Instruction, Step, Substep

CITED_WORDS = 4


class LocalTeacher(Teacher):
    def __init__(self, catalog: Catalog) -> None:
        self.tools = Tools(catalog)

    def sessions(self, checks: Sequence[Checks]) -> list[TeacherSession]:
        return [LocalSession(self, check) for check in checks]

    def outline(
        self, instruction: Instruction, gold: Sequence[str], evidence: Sequence[Evidence], may_drop: bool = False
    ) -> Outline:
        return Planner(self.tools, instruction, gold, evidence).outline(may_drop) if gold else Outline()


class LocalSession:
    name = LOCAL

    def __init__(self, teacher: LocalTeacher, checks: Checks) -> None:
        self.teacher, self.checks, self.instruction = teacher, checks, checks.case.instruction
        self.calls: list[str] = []

    async def judge(self, doubtful: Sequence[Evidence], certain: Sequence[str], may_drop: bool) -> list[Evidence]:
        # The assessment already holds this teacher's verdicts.
        return list(doubtful)

    async def decompose(self, gold: Sequence[str], evidence: Sequence[Evidence], may_drop: bool) -> Outline:
        return self.teacher.outline(self.instruction, gold, evidence, may_drop)

    async def adapt(self, outline: Outline, gold: Sequence[str], evidence: Sequence[Evidence]) -> Outline:
        return await self.decompose(gold, evidence, False)

    async def word(self, step: Step, evidence: Sequence[Evidence], retry: str) -> str:
        return (await self.decompose([step.tool], evidence, False)).substeps[0].text if retry else step.text

    async def rewrite(self, substeps: Sequence[str], retry: str) -> str:
        if len(substeps) < 2:
            return "One search is enough for this request." if substeps else "This request needs no search."
        return "This request takes several steps. Each gets its own search."

    async def explain(
        self, substeps: Sequence[Substep], retries: Sequence[str], unserved: Sequence[Substep]
    ) -> Explanation:
        return Explanation(list(map(self._reasoning, substeps)))

    def _reasoning(self, substep: Substep) -> str:
        title, documented = self.teacher.tools.catalog[substep.tool].title, self.teacher.tools.terms(substep.tool)
        shared = list({stem(word): word for word in content_words(substep.text) if stem(word) in documented}.values())
        if not shared:
            return f"{title} is nearest in meaning to this substep."
        return f"The substep is about: {', '.join(shared[:CITED_WORDS])}. {title} covers that."
