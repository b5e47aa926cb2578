"""What the next export would hold, and how it differs from the last."""

import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from curation.catalog import Catalog
from curation.export.folder import MANIFEST, ExportFolder
from curation.export.rows import rows_for
from curation.settings import ExportSettings
from store import cases, samples
from store.project import Project

SAMPLE = 400
# The student's tokenizer is not known here.
BYTES_PER_TOKEN = 4


class Preview(NamedTuple):
    sampled: int
    # Rows by file, and what is held back by reason, among the sampled instructions.
    counts: Counter[str]
    held: Counter[str]
    # Estimated tokens of each SFT row, by stage.
    lengths: dict[str, list[int]]
    # Instructions with decisions that the export will work in; they are counted as they were before.
    overruled: int


def preview(project: Project, catalog: Catalog, settings: ExportSettings) -> Preview:
    found = cases.load(project, samples.instruction_ids(project, SAMPLE))
    counts: Counter[str] = Counter()
    held: Counter[str] = Counter()
    lengths, overruled = defaultdict(list), 0
    for case in found:
        decided = case.trajectory.decided if case.trajectory else case.decided
        overruled += decided != case.decided
        rows = rows_for(case.model_copy(update={"decided": decided}), catalog, settings)
        held.update(rows.held)
        for part, made in (("sft", rows.sft), ("grpo", rows.grpo), ("eval", rows.eval)):
            counts[f"{part}/{case.instruction.split}"] += len(made)
        for row in rows.sft:
            size = sum(len(message["content"].encode()) for message in row["prompt"] + row["completion"])
            lengths[row["stage"]].append(size // BYTES_PER_TOKEN)
    return Preview(len(found), counts, held, {stage: sorted(sizes) for stage, sizes in lengths.items()}, overruled)


def differences(before: Mapping[str, Any], after: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The values of `before` that `after` has changed, under dotted names."""
    for name, old in before.items():
        if isinstance(old, Mapping):
            yield from differences(old, after.get(name, {}), f"{path}{name}.")
        elif old != after.get(name, old):
            yield path + name, old, after[name]


def zipped(export: ExportFolder) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in [MANIFEST, *export.manifest["files"]]:
            archive.write(export.path / name, f"export/{name}")
    return content.getvalue()
