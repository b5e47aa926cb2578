"""Imported tools and instructions."""

from collections.abc import Sequence
from typing import Any, Literal

from store.project import Project, among, id_list
from store.records import Instruction, Tool

Table = Literal["tools", "instructions"]

_TRAINING_SAMPLE = "FROM instructions WHERE live AND split = 'train' ORDER BY md5(id) LIMIT ?"


def tools(project: Project) -> list[Tool]:
    rows = project.column("SELECT to_json(t) FROM tools t WHERE live ORDER BY id")
    return [Tool.model_validate_json(row) for row in rows]


def instructions(project: Project, ids: Sequence[str]) -> list[Instruction]:
    rows = project.column(
        f"SELECT to_json(i) FROM instructions i WHERE live AND {among('id')} ORDER BY id", id_list(ids)
    )
    return [Instruction.model_validate_json(row) for row in rows]


def instruction_ids(project: Project) -> list[str]:
    return project.column("SELECT id FROM instructions WHERE live ORDER BY id")


def training_sample(project: Project, size: int) -> list[str]:
    """Ids of up to `size` training instructions, the same ones whenever the data is the same."""
    return project.column(f"SELECT id {_TRAINING_SAMPLE}", [size])


def catalog_digest(project: Project) -> str:
    return project.column("SELECT coalesce(bit_xor(md5_number(digest)), 0)::VARCHAR FROM tools WHERE live")[0]


def training_digest(project: Project, size: int) -> str:
    """A hash of the instructions that `training_sample` gives."""
    sample = f"SELECT digest || gold::VARCHAR AS content {_TRAINING_SAMPLE}"
    return project.column(f"SELECT coalesce(bit_xor(md5_number(content)), 0)::VARCHAR FROM ({sample})", [size])[0]


def save(project: Project, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Verdicts on an instruction or a gold tool that changed are pending again."""
    if not (ids := [row["id"] for row in rows]):
        return
    with project.write():
        project.retire(table, "id", ids)
        project.append(table, rows)
        if table == "tools":
            ids = project.column(f"SELECT instruction_id FROM verdicts WHERE live AND {among('tool_id')}", id_list(ids))
        for derived in ("assessments", "verdicts", "trajectories"):
            project.retire(derived, "instruction_id", ids)


def source_names(project: Project) -> list[str]:
    return project.column(
        "SELECT source FROM tools WHERE live UNION SELECT source FROM instructions WHERE live ORDER BY source"
    )
