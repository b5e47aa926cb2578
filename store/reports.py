"""The tables and counts that describe a project: listings, the funnel, data health and users' own queries."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

import duckdb
import polars as pl

from goldsift.errors import GoldsiftError
from goldsift.records import Stage
from goldsift.store.database import Store, among, id_list

LISTINGS = {
    "tools": "SELECT id, service, name, description FROM tools WHERE live ORDER BY id",
    "instructions": """SELECT id, instruction, gold, split, context, conversation, offered, no_tool, either,
        prerequisites, written_by FROM curated.instructions ORDER BY id""",
    "imports": """SELECT id, strftime("at", '%Y-%m-%d %H:%M:%S') AS "at", report ->> '$.sources[*]' AS sources,
        coalesce(report ->> '$.tools.new', '0')::INTEGER AS tools,
        coalesce(report ->> '$.instructions.new', '0')::INTEGER AS instructions,
        coalesce(report ->> '$.tools.updated', '0')::INTEGER
            + coalesce(report ->> '$.instructions.updated', '0')::INTEGER AS updated,
        coalesce(report ->> '$.removed', '0')::INTEGER AS removed
        FROM imports WHERE kind = 'import' AND NOT undone ORDER BY id""",
    "waiting": """SELECT instruction_id, reason, instruction FROM waiting
        JOIN (FROM instructions WHERE live) ON id = instruction_id ORDER BY instruction_id""",
    "pairs": """SELECT instruction_id, tool_id, kept, score, stage, reason, content_word, shared_words,
        paraphrase, clause, doubt, rival, better FROM pairs ORDER BY instruction_id, tool_id""",
    "trajectories": """SELECT * EXCLUDE (leaks, calls, decided, recipe, live, usable) FROM trajectories
        WHERE live ORDER BY instruction_id""",
    "leaks": """SELECT * FROM leaks WHERE status <> 'cleared'
        ORDER BY instruction_id, field, "index", start""",
    "unreached": """SELECT instruction_id, "index", text, tool AS tool_id FROM substeps
        WHERE rank IS NULL AND NOT dropped ORDER BY ALL""",
}


def listing(store: Store, name: str) -> pl.DataFrame:
    return store.frame(LISTINGS[name])


def verdicts(store: Store, ids: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    """Each instruction's pairs, with the machine's verdict beside the final one."""
    found = defaultdict(list)
    for row in store.rows(
        f"""SELECT instruction_id, tool_id, kept, score, stage, reason, machine_kept FROM pairs
        WHERE {among("instruction_id")} ORDER BY instruction_id, tool_id""",
        id_list(ids),
    ):
        found[row["instruction_id"]].append(row)
    return found


def leak_counts(store: Store) -> dict[str, int]:
    counts = store.frame(
        """SELECT field || ': ' || CASE WHEN status = 'cleared' THEN 'cleared by a person' ELSE kind END, count(*)
        FROM leaks GROUP BY ALL ORDER BY ALL"""
    )
    return dict(counts.iter_rows())


def authors(store: Store) -> dict[str, int]:
    """How many rewrites, substeps and Select reasonings each teacher wrote, or were imported or edited."""
    counts = store.frame(
        """SELECT CASE WHEN author LIKE 'person:%' THEN 'people' ELSE author END, count(*) FROM (
            SELECT rewrite_author AS author FROM trajectories WHERE live
            UNION ALL SELECT unnest([author, reasoning_author]) FROM substeps
        ) WHERE author <> '' GROUP BY ALL ORDER BY ALL"""
    )
    return dict(counts.iter_rows())


def substep_authors(store: Store) -> dict[str, int]:
    """How many substeps each teacher wrote. People count as one author, without their names."""
    author = "CASE WHEN author LIKE 'person:%' THEN 'person' ELSE author END"
    query = f"SELECT {author}, count(*) FROM substeps WHERE NOT dropped GROUP BY ALL ORDER BY ALL"
    return dict(store.frame(query).iter_rows())


def generated(store: Store) -> dict[str, int]:
    """How many instructions each model wrote."""
    query = "SELECT written_by, count(*) FROM instructions WHERE live AND written_by <> '' GROUP BY ALL ORDER BY ALL"
    return dict(store.frame(query).iter_rows())


def funnel(store: Store) -> dict[str, int]:
    """Counts from import to Select examples. The pair counts from `dropped_*` to `pending_pairs` add up to
    `pairs`; tools that people added are counted apart."""
    dropped = ", ".join(f"count(*) FILTER (NOT kept AND stage = '{s}') AS dropped_{s}" for s in get_args(Stage))
    (counts,) = store.rows(
        f"""WITH held AS MATERIALIZED (FROM waiting)
        FROM (SELECT count(*) AS tools FROM tools WHERE live),
        (SELECT count(*) AS instructions FROM instructions WHERE live),
        (SELECT count(*) AS waiting FROM held),
        (SELECT count(*) AS no_tool FROM no_tools ANTI JOIN held USING (instruction_id)),
        (SELECT count(*) FILTER (NOT added) AS pairs,
            {dropped},
            count(*) FILTER (kept AND NOT added) AS kept_pairs,
            count(*) FILTER (kept IS NULL AND NOT added) AS pending_pairs,
            count(*) FILTER (kept AND added) AS added_pairs FROM pairs),
        (SELECT count(*) FILTER (status = 'ready') AS ready,
            count(*) FILTER (status = 'discarded' AND reason IS NULL) AS discarded,
            count(*) FILTER (status = 'discarded' AND reason IS NOT NULL) AS undecided,
            count(*) FILTER (status = 'failed') AS failed
            FROM trajectories LEFT JOIN held USING (instruction_id) WHERE live),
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
    done = counts["ready"] + counts["discarded"] + counts["undecided"] + counts["failed"]
    return {**counts, "pending": counts["instructions"] - done}


HUGE_DESCRIPTION = 2000
EXAMPLES = 5

_TOOL = "concat_ws(' / ', nullif(service, ''), name) || ' (' || id || ')'"
_HELD_PAIRS = "SELECT tool_id || ' in ' || instruction_id FROM overrides WHERE kept IS NULL"
HEALTH_CHECKS = {
    "only_held_out": """SELECT id FROM instructions
        WHERE live AND NOT EXISTS (FROM instructions WHERE live AND split = 'train')""",
    "unknown_gold": f"{_HELD_PAIRS} AND flag = 'unknown'",
    "contested_gold": f"{_HELD_PAIRS} AND flag = 'contested' AND said IS NULL",
    "exact_overlap": """SELECT instruction_id || ' repeats ' || other_id FROM "overlaps" WHERE similarity = 1""",
    "near_overlap": """SELECT instruction_id || ' is like ' || other_id FROM "overlaps" WHERE similarity < 1""",
    "repeated_instructions": "SELECT id || ' repeats ' || other_id FROM repeated_instructions",
    "repeated_tools": "SELECT id || ' repeats ' || other_id FROM tool_twins WHERE similarity = 1",
    "similar_tools": "SELECT id || ' is like ' || other_id FROM tool_twins WHERE similarity < 1",
    "blank_descriptions": f"SELECT {_TOOL} FROM tools WHERE live AND description = ''",
    "huge_descriptions": f"SELECT {_TOOL} FROM tools WHERE live AND length(description) > {HUGE_DESCRIPTION}",
    "unreached_gold": "SELECT tool || ' in ' || instruction_id FROM substeps WHERE rank IS NULL AND NOT dropped",
}


def health_check(store: Store, name: str) -> tuple[int, list[str]]:
    """How many there are, and the first few."""
    (row,) = store.rows(
        f"SELECT count(*) AS count, min(line, {EXAMPLES}) AS lines FROM ({HEALTH_CHECKS[name]}) t(line)"
    )
    return row["count"], row["lines"] or []


def tool_twins(store: Store) -> pl.DataFrame:
    return store.frame("FROM tool_twins ORDER BY similarity DESC, id")


# Polars takes no interval, writes no bytes, and writes a decimal, which a sum also becomes, as a JSON string.
_CASTS = {"hugeint": "BIGINT", "decimal": "DOUBLE", "interval": "VARCHAR", "blob": "VARCHAR"}


def query(store: Store, sql: str) -> pl.DataFrame:
    """Names without a schema are the documented views of `curated`."""
    with store.sandbox() as db:
        try:
            statements = db.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise GoldsiftError("`goldsift sql` is read-only, and runs one SELECT at a time.")
            # Selecting again gives columns of one name a name each.
            found = db.sql(sql).select("*")
            return found.select(", ".join(map(_printable, found.columns, (kind.id for kind in found.types)))).pl()
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise GoldsiftError(str(error)) from error


def _printable(name: str, kind: str) -> str:
    column = '"' + name.replace('"', '""') + '"'
    return f"{column}::{_CASTS[kind]} AS {column}" if kind in _CASTS else column


def side_by_side(store: Store, a: str, b: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The verdicts and the trajectories of two recipes."""

    def both(table: str, key: str, columns: dict[str, str]) -> str:
        sides = (
            f"""(SELECT {key}, {", ".join(f"{value} AS {name}_{side}" for name, value in columns.items())}
            FROM {table} WHERE usable AND recipe = ${side})"""
            for side in "ab"
        )
        instructions = "(SELECT id AS instruction_id, instruction FROM instructions WHERE live)"
        return f"{instructions} JOIN ({' FULL JOIN '.join(sides)} USING ({key})) USING (instruction_id)"

    verdicts = both(
        "verdicts", "instruction_id, tool_id", {name: name for name in ("kept", "score", "stage", "reason")}
    )
    plans = {name: name for name in ("status", "gold", "rewrite", "reward")} | {
        "substeps": "[s.text FOR s IN substeps IF NOT s.dropped]",
        "objections": "len(objections)",
        "leaks": "len([l FOR l IN leaks IF l.field <> 'draft' AND l.status <> 'cleared'])",
    }
    people = "(SELECT instruction_id, tool_id, needed AS people FROM labels)"
    with store.read():
        return (
            store.frame(
                f"FROM {verdicts} LEFT JOIN {people} USING (instruction_id, tool_id) ORDER BY instruction_id, tool_id",
                {"a": a, "b": b},
            ),
            store.frame(
                f"FROM {both('trajectories', 'instruction_id', plans)} ORDER BY instruction_id", {"a": a, "b": b}
            ),
        )
