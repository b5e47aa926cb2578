"""One run of curation: it loads and scores instructions, sends each through the stages, and saves the results."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial

from goldsift.catalog import Catalog
from goldsift.curation.leakage.checks import Checks
from goldsift.curation.leakage.detector import LeakDetector
from goldsift.curation.parallel import jobs_for, start_teachers
from goldsift.curation.retrieval import open_retriever
from goldsift.curation.retrieval.base import Retriever
from goldsift.curation.scheduler import Job, Result, Scheduler
from goldsift.curation.scoring.evidence import Assessor
from goldsift.curation.teachers import open_teacher
from goldsift.curation.teachers.base import Mode
from goldsift.curation.trajectory import Stages
from goldsift.loops import run_to_end
from goldsift.progress import Progress
from goldsift.records import Assessment, Case, Decision
from goldsift.settings import Settings
from goldsift.store import replies, results
from goldsift.store.database import Store


@dataclass
class Models:
    """What runs under the same data and settings share."""

    store: Store
    catalog: Catalog
    settings: Settings
    recipe: str
    assessment_recipe: str

    @cached_property
    def retriever(self) -> Retriever:
        return open_retriever(self.catalog, self.settings.retriever, self.settings.encoder)

    @cached_property
    def detector(self) -> LeakDetector:
        return LeakDetector(self.catalog, self.settings.encoder)


class Run:
    """Results that are not `live` are stored beside the project's own. Models load when the first instructions
    do, so that an LLM teacher's requests need not wait for them."""

    def __init__(self, models: Models, mode: Mode, ids: list[str], progress: Progress, live: bool = True) -> None:
        self.models, self.ids, self.progress, self.live = models, ids, progress, live
        self.store, self.settings, self.dry = models.store, models.settings, mode == "estimate"
        self.saves_assessments = not self.dry
        self.teacher = open_teacher(self.store, models.catalog, self.settings, mode, progress)
        self._unassessed = set(results.unassessed(self.store, models.assessment_recipe)).intersection(ids)

    def start(
        self,
        excused: Collection[str],
        save: Callable[[list[Result]], None] | None = None,
        supposing: Decision | None = None,
        once_loaded: Callable[[], object] | None = None,
    ) -> Scheduler:
        """`supposing` is a decision to work in that is not saved yet. `once_loaded` runs while the last
        instructions are taught."""

        def load(chunk: Sequence[str]) -> list[Job]:
            # The last trajectory stands in only where an LLM teacher gives no answer.
            has_scores, is_llm = not self._unassessed.issuperset(chunk), self.settings.teacher.name != "local"
            cases = self._assessed(results.load(self.store, chunk, assessments=has_scores, trajectories=is_llm))
            if supposing:
                cases = [case.model_copy(update={"revisions": [*case.revisions, supposing]}) for case in cases]
            if workers:
                return jobs_for(workers, cases)
            checks = [Checks(self.models.detector, case) for case in cases]
            sessions = zip(self.teacher.sessions(checks), checks, strict=True)
            return [Stages(self.settings, self.models.retriever, session, check).run for session, check in sessions]

        def report(done: int) -> None:
            stage = "Estimating" if self.dry else "Curating"
            self.progress(stage, done, len(self.ids), self.teacher.note(done, len(self.ids)))

        async def work() -> None:
            try:
                await scheduler.run(self.ids)
            finally:
                await self.teacher.close()

        # More instructions than requests are under way, so that a free slot always finds a request waiting.
        width = 4 * self.settings.teacher.concurrency
        head_start = partial(self.teacher.head_start, [id_ for id_ in self.ids if id_ in self._unassessed])
        halt, usage = self.teacher.halt, self.teacher.usage
        scheduler = Scheduler(
            load, save or self.save, report, halt, lambda: usage().requests, width, excused, head_start, once_loaded
        )
        workers = start_teachers(self.models.catalog, self.settings, len(self.ids))
        with closing(workers) if workers else nullcontext():
            run_to_end(work())
        return scheduler

    def save(self, finished: list[Result]) -> None:
        replies.settle(self.store)
        verdicts = [verdict for found, _ in finished for verdict in found]
        with self.store.write():
            results.save_recipe(self.store, self.models.recipe, self.settings.model_dump_json(exclude={"export"}))
            trajectories = [trajectory for _, trajectory in finished]
            results.save_trajectories(self.store, self.models.recipe, verdicts, trajectories, self.live)

    @cached_property
    def assessor(self) -> Assessor:
        return Assessor(self.store, self.models.catalog, self.settings, self.progress, self.dry)

    def _assessed(self, cases: list[Case]) -> list[Case]:
        due = [case.instruction for case in cases if case.instruction.id in self._unassessed]
        fresh: dict[str, Assessment] = {a.instruction_id: a for a in self.assessor.assess(due)} if due else {}
        if fresh and self.saves_assessments:
            results.save_assessments(self.store, self.models.assessment_recipe, list(fresh.values()))
        cases = [c.model_copy(update={"assessment": fresh.get(c.instruction.id, c.assessment)}) for c in cases]
        # An instruction that an import has replaced meanwhile has no assessment, and waits for the next run.
        return [case for case in cases if case.assessment]
