"""What an import needs to know of the project, and what it leaves behind."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from store.project import Project


def has_given_validation(project: Project) -> bool:
    return bool(project.column("SELECT 1 FROM instructions WHERE live AND given_split = 'validation' LIMIT 1"))


def with_unknown_gold(project: Project) -> list[dict[str, Any]]:
    return project.rows("SELECT * EXCLUDE (live) FROM instructions WHERE live AND len(unknown) > 0")


def texts(project: Project) -> pl.DataFrame:
    return project.frame("SELECT id, instruction, split FROM instructions WHERE live ORDER BY id")


def save_overlaps(project: Project, overlaps: Sequence[tuple[str, str, float]]) -> None:
    columns = ("instruction_id", "other_id", "similarity")
    with project.write() as db:
        db.execute('DELETE FROM "overlaps"')
        project.append("overlaps", [dict(zip(columns, overlap, strict=True)) for overlap in overlaps])


def save_report(project: Project, report: Mapping[str, Any]) -> None:
    project.append("imports", [{"report": json.dumps(report)}])


def reports(project: Project) -> list[dict[str, Any]]:
    return [json.loads(report) for report in project.column('SELECT report FROM imports ORDER BY "at"')]
