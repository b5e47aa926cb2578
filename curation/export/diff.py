"""What changed between two exports, and why: a person, the data or a setting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import polars as pl

from goldsift.curation.export.folder import ROW_FILES, TRACE, ExportFolder, json_line
from goldsift.records import digest

CAUSES = {"person": "people", "data": "the data", "setting": "a setting"}
SHOWN = 10
# The settings that can change gold. All of them can change a row.
_GOLD_SETTINGS = ("filter", "encoder", "teacher", "personal_data", "export.keep_overlap")
_COLUMNS = {
    "tools": ["tool_id", "change", "cause"],
    "gold": ["instruction_id", "tool_id", "change", "cause"],
    "rows": ["file", "instruction_id", "stage", "tool_id", "change", "cause"],
}


@dataclass(repr=False)
class Diff:
    """Each frame has `change` (added, removed or changed) and `cause` (person, data or setting).
    In `gold`, an empty `tool_id` stands for "no tool"."""

    tools: pl.DataFrame
    gold: pl.DataFrame
    rows: pl.DataFrame
    # Each setting that differs, with its two values.
    settings: dict[str, tuple[Any, Any]]

    def as_dict(self) -> dict[str, Any]:
        frames = {name: getattr(self, name).to_dicts() for name in _COLUMNS}
        return {**frames, "settings": {name: {"before": a, "after": b} for name, (a, b) in self.settings.items()}}

    def lines(self) -> list[str]:
        lines = [f"The setting {name} was {a}, and is {b}." for name, (a, b) in self.settings.items()]
        for name, what in {"tools": "tools", "gold": "gold pairs", "rows": "rows"}.items():
            frame = getattr(self, name)
            ids = (
                pl.concat_str(pl.col("^(instruction|tool)_id$"), separator=": ") if name != "rows" else "instruction_id"
            )
            for (change, cause), part in sorted(frame.partition_by("change", "cause", as_dict=True).items()):
                examples = part.select(ids).to_series().unique(maintain_order=True)
                shown = ", ".join(examples.head(SHOWN)) + (", …" if len(examples) > SHOWN else "")
                lines.append(f"{len(part):>9,}  {what} {change} by {CAUSES[cause]} ({shown})")
        return lines or ["The two exports hold the same rows, gold and tools."]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    __repr__ = __str__


class _Trace(NamedTuple):
    """Hashes of what an instruction's rows were made from."""

    data: str
    decisions: str


def diff_exports(before: ExportFolder, after: ExportFolder) -> Diff:
    old, new = _settings(before), _settings(after)
    settings = {name: (old[name], new[name]) for name in sorted(old.keys() & new.keys()) if old[name] != new[name]}
    tools = list(_changes(*({tool.id: tool for tool in export.catalog} for export in (before, after))))
    traced = min(before.version, after.version) > 1
    was, now = _traces(before, traced), _traces(after, traced)
    data_moved = bool(tools) or {k: t.data for k, t in was.items()} != {k: t.data for k, t in now.items()}

    def cause(key: str, setting_moved: bool) -> str:
        if key in was and key in now and was[key].decisions != now[key].decisions:
            return "person"
        if key not in was or key not in now or was[key].data != now[key].data:
            return "data"
        # Other tools and instructions shape the filter and the candidates. Failing that, it was the code or a refit.
        return "data" if data_moved and not setting_moved else "setting"

    gold_settings = any(name.startswith(_GOLD_SETTINGS) for name in settings)
    found = {
        "tools": [(key, change, "data") for key, change in tools],
        "gold": [(*key, change, cause(key[0], gold_settings)) for key, change in _changes(_gold(before), _gold(after))],
        "rows": [
            (*key[:4], change, cause(key[1], bool(settings))) for key, change in _changes(_rows(before), _rows(after))
        ],
    }
    frames = {n: pl.DataFrame(found[n], dict.fromkeys(names, pl.String), orient="row") for n, names in _COLUMNS.items()}
    return Diff(**frames, settings=settings)


def _changes(before: Mapping[Any, object], after: Mapping[Any, object]) -> Iterator[tuple[Any, str]]:
    for key in sorted(before.keys() | after.keys()):
        if key not in before or key not in after:
            yield key, "added" if key in after else "removed"
        elif before[key] != after[key]:
            yield key, "changed"


def _settings(export: ExportFolder) -> dict[str, Any]:
    flat = {"teacher": export.manifest["teacher"]}
    for section, values in export.settings.model_dump(exclude={"teacher": True, "export": {"formats"}}).items():
        flat |= {f"{section}.{k}": v for k, v in values.items()} if isinstance(values, dict) else {section: values}
    return flat


def _evaluated(export: ExportFolder) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((name, row) for name in ROW_FILES if name.startswith("eval") for row in export.rows(name))


def _traces(export: ExportFolder, traced: bool) -> dict[str, _Trace]:
    """Format 1 has no trace, and tells only of the instructions that it exported."""
    if traced:
        return {row["instruction_id"]: _Trace(row["data"], row["decisions"]) for row in export.rows(TRACE)}
    ruled = defaultdict(list)
    for verdict in export.rows("verdicts"):
        if verdict["stage"] == "person":
            ruled[verdict["instruction_id"]].append((verdict["tool_id"], verdict["kept"]))
    return {
        row["instruction_id"]: _Trace(
            digest(name, row["instruction"], row["raw_gold"]), digest(ruled[row["instruction_id"]])
        )
        for name, row in _evaluated(export)
    }


def _gold(export: ExportFolder) -> dict[tuple[str, str], object]:
    return {
        (row["instruction_id"], tool): (tool in row["prerequisites"], [g for g in row["either"] if tool in g])
        for _, row in _evaluated(export)
        for tool in ([""] if row["no_tool"] else row["gold"])
    }


def _rows(export: ExportFolder) -> dict[tuple[Any, ...], bytes]:
    """A hash of each row. A Select row is known by its tool, since a dropped substep moves the later ones."""
    found: dict[tuple[Any, ...], bytes] = {}
    for name in ROW_FILES:
        for row in export.rows(name):
            stage = row.get("stage", "eval")
            key: tuple[str, ...] = (name, row["instruction_id"], stage, row["gold"][0] if stage == "select" else "")
            while key in found:
                key = (*key, "again")
            found[key] = sha256(
                json_line({column: row[column] for column in sorted(row) if column != "index"})
            ).digest()
    return found
