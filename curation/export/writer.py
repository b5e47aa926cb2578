"""Writes an export folder. The same project and settings give the same bytes."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from goldsift.curation.audit.summary import audit_summary
from goldsift.curation.curator import Curator
from goldsift.curation.export.card import CARD, data_card
from goldsift.curation.export.folder import (
    FORMAT,
    FORMAT_VERSION,
    MANIFEST,
    ROW_FILES,
    TRACE,
    ExportFolder,
    write_jsonl,
)
from goldsift.curation.export.formats import FORMATS
from goldsift.curation.export.lines import PARTS, Exporter, Stored
from goldsift.curation.export.rows import HELD, Rows
from goldsift.errors import GoldsiftError
from goldsift.files import files_in, refuse_other_files, replacing_folder
from goldsift.progress import Progress, silent
from goldsift.records import Case
from goldsift.settings import Settings
from goldsift.store import copies, datasets, reports, results
from goldsift.store.database import Store
from goldsift.workers import Workers, worker_count

BATCH = 250


def export(store: Store, settings: Settings, out: Path | None = None, progress: Progress = silent) -> ExportFolder:
    out = (out or store.folder / "export").resolve()
    check_export(settings, out)
    curator = export_curator(store, settings, progress)
    curator.apply_decisions()
    ids = datasets.instruction_ids(store)
    if not (ids or curator.catalog):
        raise GoldsiftError("The project is empty. Add tools and instructions with `goldsift import`.")
    if ids and len(results.stale(store, curator.recipe)) == len(ids):
        raise GoldsiftError("Nothing is curated under the present data and settings. Run `goldsift curate` first.")
    copies.note(store, out)
    with replacing_folder(out) as folder:
        write_jsonl(folder / "tools.jsonl", curator.catalog)
        counts, held, personal = _write_rows(folder, curator, settings, ids)
        for name in settings.export.formats:
            FORMATS[name](folder)
        manifest: dict[str, Any] = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "sources": datasets.source_names(store),
            "settings": settings.model_dump(exclude={"teacher"}),
            "teacher": "local" if settings.teacher.name == "local" else settings.teacher.model,
            "authors": reports.authors(store),
            "counts": {name: counts[name] for name in ROW_FILES},
            "held_back": dict(sorted(held.items())),
            "funnel": reports.funnel(store),
            "self_check": curator.self_check(),
            "audit": audit_summary(store),
            "leaks": reports.leak_counts(store),
            "personal_data": dict(sorted(personal.items())),
            "written_by": reports.generated(store),
            "substeps_by": reports.substep_authors(store),
        }
        hashes = {name: _sha256(folder / name) for name in files_in(folder)}
        (folder / CARD).write_bytes(data_card(manifest, hashes).encode())
        manifest["files"] = {CARD: _sha256(folder / CARD), **hashes}
        (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")
        _refuse_foreign_files(out)
    return ExportFolder(out)


def summary(folder: Path) -> str:
    """What an export holds, and what it holds back."""
    manifest = ExportFolder(folder).manifest
    counts = [*manifest["counts"].items()]
    counts += [(f"held back: {HELD[reason]}", count) for reason, count in manifest["held_back"].items()]
    if manifest["settings"]["personal_data"] == "mask" and (found := manifest["personal_data"]):
        counts.append((f"values of personal data masked ({', '.join(found).replace('_', ' ')})", sum(found.values())))
    return "\n".join([f"Exported to {folder}", *(f"{count:>9,}  {what}" for what, count in counts)])


def check_export(settings: Settings, out: Path) -> None:
    """Fails now if the export would fail later."""
    if unknown := [name for name in settings.export.formats if name not in FORMATS]:
        raise GoldsiftError(f"There is no export format {unknown[0]}. Choose from {', '.join(FORMATS)}.")
    _refuse_foreign_files(out)


def _refuse_foreign_files(out: Path) -> None:
    if out.is_file():
        raise GoldsiftError(f"{out} is a file. An export needs a folder.")
    try:
        hashes = ExportFolder(out).manifest["files"]
    except GoldsiftError:
        refuse_other_files(out, ())
        return
    refuse_other_files(out, {MANIFEST, *hashes})
    # The manifest is written last, so only a later file need be read.
    written = (out / MANIFEST).stat().st_mtime_ns
    for name in set(files_in(out)) - {MANIFEST}:
        if (out / name).stat().st_mtime_ns > written and _sha256(out / name) != hashes[name]:
            raise GoldsiftError(
                f"{out / name} has been edited, and would be lost. Move it away, or choose another --out."
            )


def export_curator(store: Store, settings: Settings, progress: Progress = silent) -> Curator:
    """One export's options must not make an LLM teacher's work stale, so they are left out."""
    saved = Settings.load(store.folder)
    return Curator(
        store, settings.model_copy(update={"personal_data": saved.personal_data, "export": saved.export}), progress
    )


def exported_rows(curator: Curator, cases: Sequence[Case], settings: Settings | None = None) -> list[Rows]:
    """What an export holds of each case. `settings` are the export's, if they are not the curator's."""
    cases, exporter = curator.with_decisions(cases), Exporter(curator.catalog, settings or curator.settings)
    ids = [case.instruction.id for case in cases]
    with curator.store.read():
        current, verdicts = curator.current(ids), reports.verdicts(curator.store, ids)
    return [exporter.exported(case, verdicts[key], key in current).rows for key, case in zip(ids, cases, strict=True)]


def _write_rows(folder: Path, curator: Curator, settings: Settings, ids: list[str]) -> tuple[Counter[str], ...]:
    """Returns the rows in each file, what was held back by reason, and the personal data by kind."""
    counts, held, personal = Counter[str](), Counter[str](), Counter[str]()
    for part in PARTS:
        (folder / part).mkdir()
    with ExitStack() as stack:
        names = [*ROW_FILES, "verdicts", TRACE]
        files = {name: stack.enter_context((folder / f"{name}.jsonl").open("wb")) for name in names}
        exporter, batches = partial(Exporter, curator.catalog, settings), _stored(curator, ids)
        count = worker_count(len(ids))
        made = (
            stack.enter_context(closing(Workers(count, exporter))).map(batches) if count else map(exporter(), batches)
        )
        for lines in made:
            for name, found in lines.files.items():
                files[name].writelines(found)
                counts[name] += len(found)
            held += lines.held
            personal += lines.personal_data
            curator.progress("Exporting", counts[TRACE], len(ids))
    return counts, held, personal


def _stored(curator: Curator, ids: list[str]) -> Iterator[list[Stored]]:
    for chunk in results.chunks(ids):
        # In one read, so that the verdicts are those behind the rows.
        with curator.store.read():
            cases = results.load_json(curator.store, chunk)
            current, verdicts = curator.current(chunk), reports.verdicts(curator.store, chunk)
        found = [Stored(case, verdicts[key], key in current) for key, case in cases.items()]
        yield from (found[start : start + BATCH] for start in range(0, len(found), BATCH))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
