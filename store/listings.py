"""The tables of `goldsift list`, the funnel, and the other counts that an export reports."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from store.project import Project, among, id_list

LISTINGS = {
    "tools": "SELECT id, service, name, description FROM tools WHERE live ORDER BY id",
    "instructions": "SELECT id, instruction, gold, split FROM instructions WHERE live ORDER BY id",
    "pairs": """SELECT instruction_id, tool_id, kept, score, stage, reason, content_word, shared_words,
        paraphrase, clause, doubt, rival FROM pairs ORDER BY instruction_id, tool_id""",
    "trajectories": """SELECT * EXCLUDE (leaks, calls, decided, recipe, live) FROM trajectories
        WHERE live ORDER BY instruction_id""",
    "leaks": """SELECT * FROM leaks WHERE status <> 'cleared'
        ORDER BY instruction_id, field, "index", start""",
    "unreached": """SELECT instruction_id, "index", text, tool AS tool_id FROM substeps
        WHERE rank IS NULL AND NOT dropped ORDER BY ALL""",
}


def listing(project: Project, name: str) -> pl.DataFrame:
    return project.frame(LISTINGS[name])


def verdicts(project: Project, ids: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    """Each instruction's pairs, with the machine's verdict beside the final one."""
    found = defaultdict(list)
    for row in project.rows(
        f"""SELECT instruction_id, tool_id, kept, score, stage, reason, machine_kept FROM pairs
        WHERE {among("instruction_id")} ORDER BY instruction_id, tool_id""",
        id_list(ids),
    ):
        found[row["instruction_id"]].append(row)
    return found


def leak_counts(project: Project) -> dict[str, int]:
    counts = project.frame(
        """SELECT field || ': ' || CASE WHEN status = 'cleared' THEN 'cleared by a person' ELSE kind END, count(*)
        FROM leaks GROUP BY ALL ORDER BY ALL"""
    )
    return dict(counts.iter_rows())


def authors(project: Project) -> dict[str, int]:
    """How many rewrites, substeps and Select reasonings each teacher wrote, or were imported or edited."""
    counts = project.frame(
        """SELECT CASE WHEN author LIKE 'person:%' THEN 'people' ELSE author END, count(*) FROM (
            SELECT rewrite_author AS author FROM trajectories WHERE live
            UNION ALL SELECT unnest([author, reasoning_author]) FROM substeps
        ) WHERE author <> '' GROUP BY ALL ORDER BY ALL"""
    )
    return dict(counts.iter_rows())


def funnel(project: Project) -> dict[str, int]:
    """Counts from import to Select examples. The pair counts from `dropped_*` to `pending_pairs` add up to
    `pairs`; tools that people added are counted apart."""
    (counts,) = project.rows(
        """FROM (SELECT count(*) AS tools FROM tools WHERE live),
        (SELECT count(*) AS instructions FROM instructions WHERE live),
        (SELECT count(*) FILTER (NOT added) AS pairs,
            count(*) FILTER (NOT kept AND stage = 'content_word') AS dropped_content_word,
            count(*) FILTER (NOT kept AND stage = 'paraphrase') AS dropped_paraphrase,
            count(*) FILTER (NOT kept AND stage = 'decomposition') AS dropped_decomposition,
            count(*) FILTER (NOT kept AND stage = 'person') AS dropped_person,
            count(*) FILTER (kept AND NOT added) AS kept_pairs,
            count(*) FILTER (kept IS NULL AND NOT added) AS pending_pairs,
            count(*) FILTER (kept AND added) AS added_pairs FROM pairs),
        (SELECT count(*) FILTER (status = 'ready') AS ready,
            count(*) FILTER (status = 'discarded') AS discarded,
            count(*) FILTER (status = 'failed') AS failed FROM trajectories WHERE live),
        (SELECT count(*) AS substeps, count(rank) AS gold_among_candidates FROM substeps WHERE NOT dropped),
        (SELECT count(DISTINCT instruction_id) FILTER (field = 'draft') AS leaky_drafts,
            count(DISTINCT instruction_id) FILTER (field = 'rewrite') AS leaky_rewrites,
            count(DISTINCT (instruction_id, "index"))
                FILTER (field = 'substep' AND NOT drops["index" + 1]) AS leaky_substeps,
            count(DISTINCT (instruction_id, "index")) FILTER (field = 'select') AS leaky_selects
            FROM (SELECT instruction_id, list_transform(substeps, lambda step: step.dropped) AS drops,
                unnest(leaks, recursive := true) FROM trajectories WHERE live AND len(leaks) > 0)
            WHERE status <> 'cleared')"""
    )
    done = counts["ready"] + counts["discarded"] + counts["failed"]
    return {**counts, "pending": counts["instructions"] - done}
