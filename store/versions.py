"""Cheap marks of change, which tell a cache when to let go."""

from typing import NamedTuple

from store.project import Project


class Version(NamedTuple):
    """Tables only grow, so their lengths tell their states apart."""

    tools: int
    instructions: int
    trajectories: int
    decisions: int


def version(project: Project) -> Version:
    counts = ", ".join(f"(SELECT count(*) FROM {table}) AS {table}" for table in Version._fields)
    return Version(**project.rows(f"SELECT {counts}")[0])
