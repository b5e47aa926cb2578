"""Keeps many instructions under way at once. Reading, teaching and saving overlap, with no barrier between them."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from goldsift.llm.completions import Stopped
from goldsift.records import Trajectory, Verdict

Result = tuple[list[Verdict], Trajectory]
Job = Callable[[], Awaitable[Result]]

# Small chunks first, so that the first requests leave early.
FIRST_CHUNK, CHUNK = 64, 1000
TICK, SAVE_SECONDS = 0.25, 5
# A run that ends early waits for the requests in flight, which are paid for, but only while replies keep coming.
GRACE_SECONDS, SILENCE_SECONDS = 5, 1
# The teacher is judged on its last instructions, once it has had a fair number.
RECENT, FAIR = 40, 20


@dataclass
class Scheduler:
    # These two block, and run in threads.
    load: Callable[[Sequence[str]], list[Job]]
    save: Callable[[list[Result]], None]
    report: Callable[[int], None]
    # Tells the teacher to send no more requests.
    halt: Callable[[Stopped], None]
    # How many replies the teacher has had.
    answered: Callable[[], int]
    width: int
    # Instructions that say nothing about the teacher if they fail.
    excused: Collection[str] = ()
    # Runs beside the jobs.
    head_start: Callable[[], Awaitable[None]] | None = None
    # Runs in a thread, beside the last jobs.
    once_loaded: Callable[[], object] | None = None
    statuses: Counter[str] = field(default_factory=Counter)
    # The last problem of each status.
    problems: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._finished: list[Result] = []
        self._running: set[asyncio.Task[None]] = set()
        self._recent: deque[str] = deque(maxlen=RECENT)
        self._error: Exception | None = None
        self._has_begun = False

    async def run(self, ids: Sequence[str]) -> None:
        """Whatever ends the run, the instructions that were finished are saved."""
        feeding = asyncio.create_task(self._feed(ids))
        if self.head_start:
            self._start(self.head_start)
        saved = time.monotonic()
        try:
            self.report(0)
            while (await asyncio.wait([feeding], timeout=TICK))[1]:
                # Until then it is the scoring that shows progress.
                if self._has_begun:
                    self.report(self.statuses.total())
                if len(self._finished) >= CHUNK or time.monotonic() - saved > SAVE_SECONDS:
                    await self._flush()
                    saved = time.monotonic()
            feeding.result()
        finally:
            feeding.cancel()
            self.halt(Stopped("The run was interrupted."))
            await self._wind_down()
            for task in self._running:
                task.cancel()
            await self._drain()
            await self._flush()
        self.report(self.statuses.total())
        if error := self._error or self._verdict_on_teacher():
            raise error

    async def _feed(self, ids: Sequence[str]) -> None:
        room = asyncio.Semaphore(self.width)
        chunks = _growing_chunks(ids)
        jobs = await asyncio.to_thread(self.load, next(chunks))
        self._has_begun = True
        while True:
            chunk = next(chunks, None)
            loading = asyncio.create_task(asyncio.to_thread(self.load, chunk)) if chunk else None
            if not chunk and self.once_loaded:
                self._start(partial(asyncio.to_thread, self.once_loaded))
            for job in jobs:
                await room.acquire()
                if self._error:
                    break
                self._start(partial(self._work, job)).add_done_callback(lambda _: room.release())
                # Replies that have come in meanwhile must not wait for a whole chunk to start.
                await asyncio.sleep(0)
            if self._error or not loading:
                break
            jobs = await loading
        await self._drain()

    def _start(self, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._guarded(work))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _guarded(self, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
        except Exception as error:
            self._error = self._error or error
            self.halt(Stopped(str(error)))

    async def _work(self, job: Job) -> None:
        verdicts, trajectory = await job()
        self._finished.append((verdicts, trajectory))
        self.statuses[trajectory.status] += 1
        self.problems[trajectory.status] = trajectory.problem
        if trajectory.instruction_id not in self.excused:
            self._recent.append(trajectory.problem if trajectory.status in ("pending", "failed") else "")
        if len(self._recent) >= FAIR and (verdict := self._verdict_on_teacher()):
            raise verdict

    def _verdict_on_teacher(self) -> Stopped | None:
        problems = [problem for problem in self._recent if problem]
        if 2 * len(problems) <= len(self._recent):
            return None
        return Stopped(
            f"The teacher failed {len(problems)} of the last {len(self._recent)} instructions. {problems[-1]}"
        )

    async def _wind_down(self) -> None:
        deadline, answered = time.monotonic() + GRACE_SECONDS, -1
        while self._running and answered < (answered := self.answered()) and time.monotonic() < deadline:
            await asyncio.wait(self._running, timeout=SILENCE_SECONDS)

    async def _drain(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    async def _flush(self) -> None:
        results, self._finished = self._finished, []
        if results:
            await asyncio.shield(asyncio.to_thread(self.save, results))


def _growing_chunks(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    start, size = 0, FIRST_CHUNK
    while start < len(ids):
        yield ids[start : start + size]
        start, size = start + size, min(4 * size, CHUNK)
