"""Kills goldsift, or fills its disk, at random points of import, curate, saving decisions and export.

After each fault the project must open with every acknowledged decision, the export must be whole or absent, and
running the step again must lead to the bytes of an undisturbed run. Usage: python -m benchmarks.crashes [KILLS]
"""

import hashlib
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from curation import sample
from curation.export.folder import ExportFolder
from curation.export.writer import export
from curation.importing.importer import import_paths
from curation.pipeline import Curator
from curation.settings import Settings
from store import decisions, listings
from store.errors import GoldsiftError
from store.project import Project
from store.records import Decision

REFUSED = 3
# Steps are forked with their libraries loaded, so that a kill falls into the work and not into start-up.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["curation.export.writer", "curation.stages", "curation.scoring.assessor", "nltk", "pandas"]
)

Step = Callable[[Path], object]


def import_step(folder: Path) -> None:
    import_paths(folder, [sample.FOLDER])


def curate_step(folder: Path) -> None:
    Curator(Project(folder), Settings()).curate()


def decide_step(folder: Path) -> None:
    project = Project(folder)
    with (folder.parent / "acknowledged").open("a", buffering=1) as acknowledged:
        for number, pair in enumerate(listings.listing(project, "pairs").head(40).iter_rows(named=True)):
            subject = {"instruction_id": pair["instruction_id"], "tool_id": pair["tool_id"]}
            value = "needed" if number % 3 else "not_asked"
            decisions.save(project, [Decision(key=str(number), annotator="a", kind="label", value=value, **subject)])
            print(number, file=acknowledged)


def export_step(folder: Path) -> None:
    export(Project(folder), Settings())


# The second export replaces the first.
STEPS: list[Step] = [import_step, curate_step, export_step, decide_step, export_step]


def work(step: Step, folder: Path, room: int | None) -> None:
    if room is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        step(folder)
    except (GoldsiftError, OSError):
        sys.exit(REFUSED)


def run(step: Step, folder: Path, kill_after: float | None = None, room: int | None = None) -> tuple[int | None, float]:
    """The step's exit code, and its seconds."""
    process = PROCESSES.Process(target=work, args=(step, folder, room))
    process.start()
    started = time.monotonic()
    process.join(kill_after)
    process.kill()
    process.join()
    return process.exitcode, time.monotonic() - started


def check_whole(folder: Path, instructions: int) -> None:
    if not Project.exists(folder):
        return
    project = Project(folder)
    assert listings.funnel(project)["instructions"] in (0, instructions), "half an import"
    if (log := folder.parent / "acknowledged").exists():
        saved = set(project.column("SELECT key FROM decisions"))
        assert saved.issuperset(log.read_text().split("\n")[:-1]), "an acknowledged decision is lost"
    if (out := folder / "export").exists():
        for name, sha256 in ExportFolder(out).manifest["files"].items():
            assert hashlib.sha256((out / name).read_bytes()).hexdigest() == sha256, "half an export"


def survive(kills: int, full_disks: int, seed: int = 0) -> Counter[str]:
    """Goes on until that many faults have struck, and returns their count for each step."""
    rng = random.Random(seed)
    struck: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        calm = Path(scratch, "calm", "project")
        seconds = [run(step, calm)[1] for step in STEPS]
        expected = ExportFolder(calm / "export").manifest
        while kills > 0 or full_disks > 0:
            folder = Path(tempfile.mkdtemp(dir=scratch), "project")
            for step, limit in zip(STEPS, seconds, strict=True):
                for _ in range(2):
                    if kills > 0 and run(step, folder, kill_after=rng.uniform(0, limit))[0] != 0:
                        kills -= 1
                        struck[f"kill -9 in {step.__name__}"] += 1
                    check_whole(folder, expected["funnel"]["instructions"])
                if kills <= 0 < full_disks and (code := run(step, folder, room=int(2 ** rng.uniform(8, 21)))[0]):
                    assert code == REFUSED, "a full disk ended in a traceback"
                    full_disks -= 1
                    struck[f"full disk in {step.__name__}"] += 1
                    check_whole(folder, expected["funnel"]["instructions"])
                assert run(step, folder)[0] == 0, f"{step.__name__} fails after a fault"
            check_whole(folder, expected["funnel"]["instructions"])
            assert ExportFolder(folder / "export").manifest == expected, "another export than the undisturbed one"
    return struck


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print("| Fault | Survived |\n|---|--:|")
    for fault, times in sorted(survive(count, count // 5).items()):
        print(f"| {fault.removesuffix('_step')} | {times} |")
