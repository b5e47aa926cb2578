"""Takes a large run's instructions through the stages in worker processes, since one Python process uses one core.
It serves the local teacher: an LLM teacher's time goes to waiting."""

import asyncio
import gc
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import loky
from tqdm.auto import tqdm

from goldsift.catalog import Catalog
from goldsift.curation.leakage.checks import Checks
from goldsift.curation.leakage.detector import LeakDetector
from goldsift.curation.retrieval import open_retriever
from goldsift.curation.scheduler import Job, Result
from goldsift.curation.teachers.local import LocalTeacher
from goldsift.curation.trajectory import Stages
from goldsift.errors import GoldsiftError
from goldsift.records import Case
from goldsift.settings import Settings

# A worker takes seconds to start and a few hundred megabytes, which this many instructions repay.
INSTRUCTIONS_EACH = 1500
# More would only wait for the scores.
MOST_WORKERS = 6
BATCH = 50
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# Each worker builds an index of its own, which is cheap only for these.
LEXICAL = ("bm25", "bm25-paper", "okapi")


def worker_count(settings: Settings, instructions: int) -> int:
    """0 if this process does better alone."""
    count = min(instructions // INSTRUCTIONS_EACH, MOST_WORKERS)
    if count < 2 or settings.teacher.name != "local" or settings.retriever.name not in LEXICAL:
        return 0
    # This process needs a core too, to score and to save.
    return min(count, loky.cpu_count() - 1)


class Workers:
    """They start at once, and get ready while the gold is scored. Unlike the standard library's, loky's workers
    do not run the user's script again."""

    def __init__(self, count: int, catalog: Catalog, settings: Settings) -> None:
        # A catalog that went along with the start would hold this process up until each worker had read it.
        self._folder = tempfile.TemporaryDirectory()
        (given := Path(self._folder.name, "catalog")).write_bytes(pickle.dumps((catalog.tools, settings)))
        self._pool = loky.ProcessPoolExecutor(
            count, initializer=_prepare, initargs=(given, os.getpid()), env=ONE_THREAD
        )
        self._pool.submit(int)

    def jobs(self, cases: Sequence[Case]) -> list[Job]:
        jobs: list[Job] = []
        for batch in (cases[start : start + BATCH] for start in range(0, len(cases), BATCH)):
            with _reported():
                future = self._pool.submit(_teach, batch)
            jobs += [partial(_result, future, position) for position in range(len(batch))]
        return jobs

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._folder.cleanup()


async def _result(future: Future[list[Result]], position: int) -> Result:
    with _reported():
        # Cancelling one job must not cancel the batch, which the pool still has to account for.
        return (future.result() if future.done() else await asyncio.shield(asyncio.wrap_future(future)))[position]


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise GoldsiftError(
            "A worker process was ended, perhaps for lack of memory. What was finished is saved. "
            "Set LOKY_MAX_CPU_COUNT=1 to curate in one process."
        ) from None


class _Worker:
    """What a worker process keeps between batches."""

    current: "_Worker"

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self.settings, self.teacher = settings, LocalTeacher(catalog)
        self.retriever = open_retriever(catalog, settings.retriever, settings.encoder)
        self.detector = LeakDetector(catalog, settings.encoder)

    async def teach(self, cases: Sequence[Case]) -> list[Result]:
        checks = [Checks(self.detector, case) for case in cases]
        sessions = zip(self.teacher.sessions(checks), checks, strict=True)
        return [await Stages(self.settings, self.retriever, session, check).run() for session, check in sessions]


def _prepare(given: Path, parent: int) -> None:
    # Ctrl-C reaches every process of the terminal, and it is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.set_threshold(50_000)
    # bm25s makes progress bars, whose usual lock outlives a worker and is then reported as leaked.
    tqdm.set_lock(threading.RLock())
    tools, settings = pickle.loads(given.read_bytes())
    _Worker.current = _Worker(Catalog(tools), settings)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while os.name == "nt" or os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _teach(cases: Sequence[Case]) -> list[Result]:
    return asyncio.run(_Worker.current.teach(cases))
