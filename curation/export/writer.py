"""Writes an export folder. The same project and settings give the same bytes."""

import hashlib
import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from curation.export.folder import FORMAT, FORMAT_VERSION, MANIFEST, ExportFolder
from curation.export.rows import rows_for
from curation.files import replacing_folder
from curation.pipeline import Curator
from curation.progress import Progress, silent
from curation.settings import Settings
from store import cases, listings
from store.errors import GoldsiftError
from store.project import Project

ROW_FILES = ["sft/train", "sft/validation", "grpo/train", "grpo/validation", "eval/validation", "eval/test"]


def export(project: Project, settings: Settings, out: Path | None = None, progress: Progress = silent) -> ExportFolder:
    out = (out or project.folder / "export").resolve()
    curator = Curator(project, settings, progress)
    curator.apply_decisions()
    funnel = listings.funnel(project)
    if funnel["pending"] == funnel["instructions"]:
        raise GoldsiftError("Nothing is curated yet. Run `goldsift curate` first.")
    if out.exists():
        ExportFolder(out)
    counts: Counter[str] = Counter()
    held: Counter[str] = Counter()
    with replacing_folder(out) as folder:
        (folder / "tools.jsonl").write_bytes(b"".join(to_json(tool) + b"\n" for tool in curator.catalog))
        with ExitStack() as stack:
            for part in ("sft", "grpo", "eval"):
                (folder / part).mkdir()
            files = {name: stack.enter_context((folder / f"{name}.jsonl").open("wb")) for name in ROW_FILES}
            for done, case in enumerate(cases.stream(project), 1):
                rows = rows_for(case, curator.catalog, settings.export)
                held.update(rows.held)
                for part, found in (("sft", rows.sft), ("grpo", rows.grpo), ("eval", rows.eval)):
                    for row in found:
                        files[f"{part}/{case.instruction.split}"].write(to_json(row) + b"\n")
                        counts[f"{part}/{case.instruction.split}"] += 1
                progress("Exporting", done, funnel["instructions"])
        manifest: dict[str, Any] = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "settings": settings.model_dump(exclude={"teacher"}),
            "teacher": settings.teacher.model or settings.teacher.name,
            "counts": {name: counts[name] for name in ROW_FILES},
            "held_back": dict(sorted(held.items())),
            "funnel": funnel,
            "files": {
                str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
                for path in sorted(folder.rglob("*.jsonl"))
            },
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    return ExportFolder(out)
