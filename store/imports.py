"""What an import needs to know of the project, and what it leaves behind."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from store.project import Project, among, id_list


def has_given_validation(project: Project) -> bool:
    return bool(project.column("SELECT 1 FROM instructions WHERE live AND given_split = 'validation' LIMIT 1"))


def instruction_sources(project: Project) -> list[str]:
    return project.column("SELECT DISTINCT source FROM instructions WHERE live")


def tools_from(project: Project, sources: Sequence[str]) -> set[str]:
    return set(project.column(f"SELECT id FROM tools WHERE live AND {among('source')}", id_list(sources)))


def tool_digests(project: Project) -> dict[str, str]:
    """Each id's hash of the record as it was given, which tells a repeat from a change."""
    return dict(project.frame("SELECT id, digest FROM tools WHERE live").iter_rows())


def instruction_marks(project: Project) -> pl.DataFrame:
    """Enough of each instruction to tell whether an import bears on it."""
    return project.frame("SELECT id, digest, given_split, source, gold FROM instructions WHERE live")


def instruction_rows(project: Project, ids: Sequence[str]) -> list[dict[str, Any]]:
    return project.rows(f"FROM instructions WHERE live AND {among('id')}", id_list(ids))


def with_unknown_gold(project: Project) -> list[str]:
    return project.column("SELECT id FROM instructions WHERE live AND len(unknown) > 0")


def held_out(project: Project) -> list[str]:
    reports = map(json.loads, project.column("SELECT report FROM imports"))
    return sorted({service for report in reports for service in report.get("held_out", [])})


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
