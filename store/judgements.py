"""Reading back what people decided."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from store.project import Project, among, id_list
from store.queues import REVIEWS
from store.records import Decision, Verdict


def standing(project: Project, ids: Sequence[str]) -> list[Decision]:
    """Everyone's last word on these instructions, oldest first."""
    rows = project.rows(f"FROM standing_decisions WHERE {among('instruction_id')} ORDER BY seq", id_list(ids))
    return [Decision.model_validate(row) for row in rows]


def machine_verdicts(project: Project, ids: Sequence[str]) -> list[Verdict]:
    rows = project.rows(f"FROM verdicts WHERE live AND {among('instruction_id')}", id_list(ids))
    return [Verdict.model_validate(row) for row in rows]


def is_saved(project: Project, key: str) -> bool:
    return bool(project.column("SELECT 1 FROM decisions WHERE key = ?", [key]))


def log(project: Project) -> pl.DataFrame:
    """Every decision, withdrawn ones too, oldest first."""
    return project.frame(
        """SELECT * EXCLUDE (seq) REPLACE (strftime("at", '%Y-%m-%dT%H:%M:%S') AS "at") FROM decisions ORDER BY seq"""
    )


def history(project: Project, instruction_id: str) -> list[dict[str, Any]]:
    return project.rows("FROM decisions WHERE instruction_id = ? ORDER BY seq DESC", [instruction_id])


def notes(project: Project) -> list[dict[str, Any]]:
    return project.rows("FROM standing_decisions WHERE kind = 'note' ORDER BY seq DESC")


def measured(project: Project) -> pl.DataFrame:
    """The Measure sample: a row for each tool that an annotator judged, beside the machine's verdicts."""
    return project.frame(
        f"""SELECT d.instruction_id, d.tool_id, d.annotator, r.seq AS reviewed, d.value = 'needed' AS needed,
            s.settled, NOT list_contains(i.gold, d.tool_id) AS added, list_contains(i.unknown, d.tool_id) AS unknown,
            len(v.shared_words) > 0 AS content_word, v.paraphrase, v.kept AS final
        FROM standing_decisions d
        JOIN ({REVIEWS}) r USING (annotator, queue, instruction_id)
        JOIN instructions i ON i.live AND i.id = d.instruction_id
        LEFT JOIN verdicts v ON v.live AND (v.instruction_id, v.tool_id) = (d.instruction_id, d.tool_id)
        LEFT JOIN (SELECT instruction_id, tool_id, arg_max(value, seq) = 'needed' AS settled FROM standing_decisions
            WHERE kind = 'label' AND queue = 'settle' GROUP BY ALL
        ) s ON (s.instruction_id, s.tool_id) = (d.instruction_id, d.tool_id)
        WHERE d.kind = 'label' AND d.queue = 'measure' AND r.value = 'done' ORDER BY ALL"""
    )


def ratings(project: Project, queues: Sequence[str]) -> pl.DataFrame:
    """Each annotator's last label, within these queues, on each pair of imported gold."""
    return project.frame(
        """SELECT instruction_id, tool_id, annotator, arg_max(value, seq) AS label
        FROM standing_decisions JOIN instructions i ON i.live AND i.id = instruction_id
        WHERE kind = 'label' AND list_contains(?, queue)
            AND list_contains(i.gold, tool_id) AND NOT list_contains(i.unknown, tool_id)
        GROUP BY ALL ORDER BY ALL""",
        [list(queues)],
    )


def disputes(project: Project) -> list[tuple[str, str]]:
    """Pairs on which people disagree, as instruction and tool."""
    return project.frame(
        """SELECT instruction_id, tool_id FROM labels
        WHERE needed IS NULL AND instruction_id IN (SELECT id FROM instructions WHERE live) ORDER BY ALL"""
    ).rows()


def split_sizes(project: Project) -> dict[str, int]:
    return dict(project.frame("SELECT split, count(*) FROM instructions WHERE live GROUP BY ALL").iter_rows())


def counts_since(project: Project, time: datetime) -> dict[str, int]:
    """Decisions by kind."""
    return dict(project.frame('SELECT kind, count(*) FROM decisions WHERE "at" > ? GROUP BY ALL', [time]).iter_rows())
