"""What an import needs to know of the project, and what it leaves behind."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from store.project import Project


def has_given_validation(project: Project) -> bool:
    return bool(project.column("SELECT 1 FROM instructions WHERE live AND given_split = 'validation' LIMIT 1"))


def instruction_sources(project: Project) -> list[str]:
    return project.column("SELECT DISTINCT source FROM instructions WHERE live")


def with_unknown_gold(project: Project) -> list[dict[str, Any]]:
    return project.rows("SELECT * EXCLUDE (live) FROM instructions WHERE live AND len(unknown) > 0")


def texts(project: Project) -> pl.DataFrame:
    return project.frame("SELECT id, instruction, split FROM instructions WHERE live ORDER BY id")


def save_likenesses(
    project: Project,
    table: Literal["overlaps", "repeated_instructions", "tool_twins"],
    ids: Sequence[str],
    matches: Sequence[tuple[int, int, float]],
) -> None:
    """A match is two positions in `ids` and their likeness."""
    key = "instruction_id" if table == "overlaps" else "id"
    with project.write() as db:
        db.execute(f'DELETE FROM "{table}"')
        project.append(table, [{key: ids[a], "other_id": ids[b], "similarity": value} for a, b, value in matches])


def save_report(project: Project, report: Mapping[str, Any]) -> None:
    project.append("imports", [{"report": json.dumps(report)}])


def reports(project: Project) -> list[dict[str, Any]]:
    return [json.loads(report) for report in project.column('SELECT report FROM imports ORDER BY "at"')]
