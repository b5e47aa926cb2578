"""What the audit queues are made from, and who has or had which item."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from store.project import Project


class Review(NamedTuple):
    annotator: str
    queue: str
    instruction_id: str
    value: str
    seq: int


class Claim(NamedTuple):
    annotator: str
    instruction_id: str
    until: float


# A finished review lapses when a new import gives the instruction gold that the annotator never saw.
REVIEWS = """SELECT annotator, queue, instruction_id, value, seq FROM (
        SELECT annotator, queue, instruction_id, list(tool_id) AS labelled,
            any_value(value) FILTER (kind = 'review') AS value, any_value(seq) FILTER (kind = 'review') AS seq
        FROM standing_decisions WHERE kind IN ('label', 'review') GROUP BY ALL
    ) JOIN instructions i ON i.live AND i.id = instruction_id
    WHERE value = 'skipped' OR value = 'done' AND list_has_all(labelled, i.gold)"""


def instructions(project: Project) -> pl.DataFrame:
    """`draw` is a random number that the instruction keeps for good."""
    return project.frame(
        """SELECT id AS instruction_id, split, md5_number_lower(id) AS draw,
            len(unknown) + len(contested) > 0 AS waits, coalesce(unserved, 0) AS unserved
        FROM instructions LEFT JOIN (
            SELECT instruction_id AS id, list_max(list_transform(unserved, lambda u: u.score)) AS unserved
            FROM assessments WHERE live AND len(unserved) > 0
        ) USING (id) WHERE live"""
    )


def verdicts(project: Project) -> pl.DataFrame:
    return project.frame("SELECT instruction_id, kept, score, undocumented FROM verdicts WHERE live")


def reviews(project: Project) -> list[Review]:
    return list(map(Review._make, project.frame(f"{REVIEWS} ORDER BY seq").iter_rows()))


def suspects(project: Project) -> dict[str, int]:
    """Instructions that were sent to the audit, oldest first, and when."""
    return dict(
        project.frame(
            """SELECT instruction_id, max(seq) FROM standing_decisions
            WHERE kind = 'suspect' AND instruction_id IN (SELECT id FROM instructions WHERE live)
            GROUP BY ALL ORDER BY 2"""
        ).iter_rows()
    )


def claims(project: Project, queue: str) -> list[Claim]:
    rows = project.rows("SELECT annotator, instruction_id, until FROM claims WHERE queue = ? ORDER BY place", [queue])
    return [Claim(**row) for row in rows]


def set_claims(project: Project, annotator: str, queue: str, ids: Sequence[str], until: float) -> None:
    with project.write() as db:
        db.execute("DELETE FROM claims WHERE annotator = ? AND queue = ?", [annotator, queue])
        claim = {"annotator": annotator, "queue": queue, "until": until}
        project.append("claims", [claim | {"instruction_id": item, "place": at} for at, item in enumerate(ids)])


def release_claim(project: Project, annotator: str, queue: str, instruction_id: str) -> None:
    with project.write() as db:
        db.execute(
            "DELETE FROM claims WHERE annotator = ? AND queue = ? AND instruction_id = ?",
            [annotator, queue, instruction_id],
        )


def release_claims(project: Project, annotator: str) -> None:
    with project.write() as db:
        db.execute("DELETE FROM claims WHERE annotator = ?", [annotator])


def overlap_share(project: Project) -> float | None:
    return project.column("SELECT arg_max(share, seq) FROM overlap_shares")[0]


def set_overlap_share(project: Project, share: float) -> None:
    with project.write() as db:
        db.execute("INSERT INTO overlap_shares SELECT count(*), ? FROM overlap_shares", [share])
