"""The tables of `goldsift list`, and the funnel."""

import polars as pl

from store.project import Project

LISTINGS = {
    "tools": "SELECT id, service, name, description FROM tools WHERE live ORDER BY id",
    "instructions": "SELECT id, instruction, gold, split FROM instructions WHERE live ORDER BY id",
    "pairs": """SELECT instruction_id, tool_id, kept, score, stage, reason, content_word, shared_words,
        paraphrase, clause, doubt, rival FROM pairs ORDER BY instruction_id, tool_id""",
    "trajectories": """SELECT * EXCLUDE (leaks, calls, decided, recipe, live) FROM trajectories
        WHERE live ORDER BY instruction_id""",
    "leaks": """SELECT * FROM leaks WHERE status <> 'cleared'
        ORDER BY instruction_id, field, "index", start""",
}


def listing(project: Project, name: str) -> pl.DataFrame:
    return project.frame(LISTINGS[name])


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
            count(DISTINCT (instruction_id, "index")) FILTER (field = 'substep') AS leaky_substeps,
            count(DISTINCT (instruction_id, "index")) FILTER (field = 'select') AS leaky_selects
            FROM leaks WHERE status <> 'cleared')"""
    )
    done = counts["ready"] + counts["discarded"] + counts["failed"]
    return {**counts, "pending": counts["instructions"] - done}
