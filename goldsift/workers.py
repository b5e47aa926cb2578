"""Worker processes for large jobs, since one Python process uses one core."""

import gc
import os
import pickle
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import loky
from tqdm.auto import tqdm

from goldsift.errors import GoldsiftError

Batch = TypeVar("Batch")
Done = TypeVar("Done")

# A worker takes seconds to start and a few hundred megabytes, which this many instructions repay.
INSTRUCTIONS_EACH = 1500
# More would only wait for the main process.
MOST_WORKERS = 6
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

# In a worker process, what it does with each batch.
_work: Callable[[Any], Any]


def worker_count(instructions: int, busy_cores: int = 0) -> int:
    """0 if this process does better alone."""
    count = min(instructions // INSTRUCTIONS_EACH, MOST_WORKERS)
    return min(count, cores - busy_cores) if count > 1 and (cores := loky.cpu_count()) > 1 else 0


class Workers(Generic[Batch, Done]):
    """Each starts at once, and calls `make` for the function that it applies to batches. Unlike the standard
    library's, loky's workers do not run the user's script again."""

    def __init__(self, count: int, make: Callable[[], Callable[[Batch], Done]]) -> None:
        self.count = count
        # A catalog that went along with the start would hold this process up until each worker had read it.
        self._folder = tempfile.TemporaryDirectory()
        (given := Path(self._folder.name, "work")).write_bytes(pickle.dumps(make))
        self._pool = loky.ProcessPoolExecutor(
            count, initializer=_prepare, initargs=(given, os.getpid()), env=ONE_THREAD
        )
        self._pool.submit(int)

    def submit(self, batch: Batch) -> Future[Done]:
        with naming_lost_workers():
            return self._pool.submit(_apply, batch)

    def map(self, batches: Iterable[Batch]) -> Iterator[Done]:
        """In order, and only a few batches ahead."""
        ahead: deque[Future[Done]] = deque()
        with naming_lost_workers():
            for batch in batches:
                ahead.append(self.submit(batch))
                if len(ahead) > 3 * self.count:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._folder.cleanup()


@contextmanager
def naming_lost_workers() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise GoldsiftError(
            "A worker process was ended, perhaps for lack of memory. Nothing that was saved is lost. "
            "Set LOKY_MAX_CPU_COUNT=1 to work in one process."
        ) from None


def _prepare(given: Path, parent: int) -> None:
    global _work
    # Ctrl-C reaches every process of the terminal, and it is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.set_threshold(50_000, 50)
    # bm25s makes progress bars, whose usual lock outlives a worker and is then reported as leaked.
    tqdm.set_lock(threading.RLock())
    _work = pickle.loads(given.read_bytes())()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while os.name == "nt" or os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _apply(batch: object) -> object:
    return _work(batch)
