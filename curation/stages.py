"""One instruction's way through the stages: filter, decompose, rewrite, retrieve, explain, check for leaks."""

from collections.abc import Sequence
from dataclasses import dataclass

from curation import revisions
from curation.filters import FILTERS
from curation.filters.base import Ruling
from curation.leakage.detector import LeakDetector
from curation.retrieval.base import Retriever
from curation.settings import Settings
from curation.student.rewards import plan_reward
from curation.teachers.base import Teacher
from store.records import IMPORTED, Case, Leak, Plan, Substep, TextField, Trajectory, Verdict, digest

UNUSED = Ruling(False, "decomposition", "No substep of the plan uses this tool.")


@dataclass
class Stages:
    settings: Settings
    teacher: Teacher
    retriever: Retriever
    detector: LeakDetector

    async def run(self, case: Case) -> tuple[list[Verdict], Trajectory]:
        verdicts, plan = await self._sift(case)
        gold = case.curated_gold([verdict.tool_id for verdict in verdicts if verdict.kept])
        substeps, draft = await self._substeps(case, verdicts, plan, gold)
        trajectory = Trajectory(
            instruction_id=case.instruction.id,
            status="ready" if gold else "discarded",
            teacher=self.teacher.name,
            gold=gold,
            substeps=await self._select(case, substeps),
            draft=draft,
            draft_author=(IMPORTED if case.instruction.plan else self.teacher.name) if draft else "",
            decided=case.decided,
        )
        trajectory = await self._rewrite(case, trajectory)
        reward = plan_reward([substep.candidates for substep in trajectory.plan], gold)
        return verdicts, trajectory.model_copy(update={"reward": reward, "leaks": self._leaks(case, trajectory)})

    async def _sift(self, case: Case) -> tuple[list[Verdict], Plan]:
        """The machine's verdicts and its plan for them, as if no person had spoken."""
        assert case.assessment
        text, imported = case.instruction.instruction, case.instruction.plan
        gold_filter, threshold = FILTERS[self.settings.filter.name], self.settings.filter.threshold
        pairs = {pair.tool_id: pair for pair in case.assessment.pairs}
        doubtful = [pair for pair in pairs.values() if gold_filter.asks_teacher(pair, threshold)]
        pairs |= {pair.tool_id: pair for pair in await self.teacher.judge(text, doubtful)}
        rulings = {tool: gold_filter.rule(pair, threshold) for tool, pair in pairs.items()}
        kept = [tool for tool, ruling in rulings.items() if ruling.kept]
        if imported and imported.substeps:
            plan, drops = imported, self.settings.filter.name != "none"
        else:
            drops = gold_filter.DECOMPOSITION_DROPS
            plan = await self.teacher.decompose(text, kept, list(pairs.values()), drops) if kept else Plan()
        used = {step.tool for step in plan.substeps}
        rulings |= {tool: UNUSED for tool in kept if drops and tool not in used}
        verdicts = [
            Verdict(**dict(pairs[tool]), **ruling._asdict(), instruction_id=case.instruction.id)
            for tool, ruling in rulings.items()
        ]
        return verdicts, plan

    async def _substeps(
        self, case: Case, verdicts: Sequence[Verdict], plan: Plan, gold: list[str]
    ) -> tuple[list[Substep], str]:
        """Substeps for the curated gold, and the draft. Imported substeps stay; only missing ones are written."""
        text, imported = case.instruction.instruction, case.instruction.plan or Plan()
        substeps = [Substep(**dict(s), author=IMPORTED, dropped=s.tool not in gold) for s in imported.substeps]
        wanted = [tool for tool in gold if tool not in {substep.tool for substep in substeps}]
        if {step.tool for step in plan.substeps} != set(wanted):
            plan = await self.teacher.decompose(text, wanted, verdicts, False) if wanted else Plan()
        substeps += [Substep(**dict(step), author=self.teacher.name) for step in plan.substeps]
        for index, substep in enumerate(substeps):
            if edit := revisions.latest_edit(case, "substep", substep.tool):
                substeps[index] = substep.model_copy(update={"text": edit.value, "author": revisions.author(edit)})
        return substeps, imported.draft if case.instruction.plan else plan.draft

    async def _select(self, case: Case, substeps: list[Substep]) -> list[Substep]:
        found = self.retriever.search([substep.text for substep in substeps])
        substeps = [
            substep.model_copy(update={"candidates": ids, "scores": scores})
            for substep, (ids, scores) in zip(substeps, found, strict=True)
        ]
        reached = [index for index, substep in enumerate(substeps) if substep.rank and not substep.dropped]
        texts = await self.teacher.explain(case.instruction.instruction, [substeps[index] for index in reached])
        for index, text in zip(reached, texts, strict=True):
            edit = revisions.latest_edit(case, "select", substeps[index].tool)
            text, author = (edit.value, revisions.author(edit)) if edit else (text, self.teacher.name)
            substeps[index] = substeps[index].model_copy(update={"reasoning": text, "reasoning_author": author})
        return substeps

    async def _rewrite(self, case: Case, trajectory: Trajectory) -> Trajectory:
        imported, basis = case.instruction.plan or Plan(), trajectory.basis
        if edit := revisions.latest_edit(case, "rewrite"):
            text, author, basis = edit.value, revisions.author(edit), edit.basis
        elif imported.rewrite:
            text, author = imported.rewrite, IMPORTED
            basis = digest([step.tool for step in imported.substeps]) if imported.substeps else basis
        elif trajectory.plan:
            substeps = [substep.text for substep in trajectory.plan]
            text, author = (
                await self.teacher.rewrite(case.instruction.instruction, substeps),
                self.teacher.name,
            )
        else:
            return trajectory
        outdated = basis != trajectory.basis
        return trajectory.model_copy(update={"rewrite": text, "rewrite_author": author, "rewrite_outdated": outdated})

    def _leaks(self, case: Case, trajectory: Trajectory) -> list[Leak]:
        instruction = case.instruction
        # Dropped tools count too: the teacher saw them.
        seen = case.curated_gold([]) + [tool for tool in instruction.gold if tool not in instruction.unknown]
        seen = list(dict.fromkeys(seen))
        texts: list[tuple[TextField, int | None]] = [("draft", None), ("rewrite", None)]
        for index in range(len(trajectory.substeps)):
            texts += [("substep", index), ("select", index)]
        leaks = []
        for field, at in texts:
            if not (text := trajectory.text(field, at)):
                continue
            if at is not None and field == "select":
                found = self.detector.check_select_reasoning(at, trajectory.substeps[at], instruction.instruction)
            else:
                found = self.detector.check_plan_text(field, at, text, instruction.instruction, seen)
            tool = "" if at is None else trajectory.substeps[at].tool
            leaks += revisions.ruled_leaks(case, field, at, tool, text, found)
        return leaks
