"""Takes a large run's instructions through the stages in worker processes. It serves the local teacher: an LLM
teacher's time goes to waiting."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from goldsift.catalog import Catalog
from goldsift.curation.leakage.checks import Checks
from goldsift.curation.leakage.detector import LeakDetector
from goldsift.curation.retrieval import open_retriever
from goldsift.curation.scheduler import Job, Result
from goldsift.curation.teachers.local import LocalTeacher
from goldsift.curation.trajectory import Stages
from goldsift.records import Case
from goldsift.settings import Settings
from goldsift.workers import Workers, naming_lost_workers, worker_count

BATCH = 50
# Each worker builds an index of its own, which is cheap only for these.
LEXICAL = ("bm25", "bm25-paper", "okapi")

Teachers = Workers[Sequence[Case], list[Result]]


def start_teachers(catalog: Catalog, settings: Settings, instructions: int) -> Teachers | None:
    """They get ready while the gold is scored, which keeps a core of its own."""
    is_suited = settings.teacher.name == "local" and settings.retriever.name in LEXICAL
    count = worker_count(instructions, busy_cores=1) if is_suited else 0
    return Workers(count, partial(_Teacher, catalog, settings)) if count else None


def jobs_for(teachers: Teachers, cases: Sequence[Case]) -> list[Job]:
    jobs: list[Job] = []
    for batch in (cases[start : start + BATCH] for start in range(0, len(cases), BATCH)):
        future = teachers.submit(batch)
        jobs += [partial(_result, future, position) for position in range(len(batch))]
    return jobs


async def _result(future: Future[list[Result]], position: int) -> Result:
    with naming_lost_workers():
        # Cancelling one job must not cancel the batch, which the pool still has to account for.
        return (future.result() if future.done() else await asyncio.shield(asyncio.wrap_future(future)))[position]


class _Teacher:
    """What a worker process keeps between batches."""

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self.settings, self.teacher = settings, LocalTeacher(catalog)
        self.retriever = open_retriever(catalog, settings.retriever, settings.encoder)
        self.detector = LeakDetector(catalog, settings.encoder)

    def __call__(self, cases: Sequence[Case]) -> list[Result]:
        return asyncio.run(self._teach(cases))

    async def _teach(self, cases: Sequence[Case]) -> list[Result]:
        checks = [Checks(self.detector, case) for case in cases]
        sessions = zip(self.teacher.sessions(checks), checks, strict=True)
        return [await Stages(self.settings, self.retriever, session, check).run() for session, check in sessions]
