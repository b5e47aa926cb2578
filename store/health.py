"""The queries behind the data health report. Each gives one line of text for each thing that it finds."""

import polars as pl

from store.project import Project

HUGE_DESCRIPTION = 2000
EXAMPLES = 5

_TOOL = "concat_ws(' / ', nullif(service, ''), name) || ' (' || id || ')'"
CHECKS = {
    "unknown_gold": """SELECT tool_id || ' in ' || instruction_id FROM (
            SELECT id AS instruction_id, unnest(unknown) AS tool_id FROM instructions WHERE live AND len(unknown) > 0
        ) ANTI JOIN (FROM labels WHERE NOT needed) USING (instruction_id, tool_id)""",
    "contested_gold": """SELECT tool_id || ' in ' || instruction_id FROM (
            SELECT id AS instruction_id, unnest(contested) AS tool_id FROM instructions
            WHERE live AND len(contested) > 0
        ) ANTI JOIN labels USING (instruction_id, tool_id)""",
    "exact_overlap": """SELECT instruction_id || ' repeats ' || other_id FROM "overlaps" WHERE similarity = 1""",
    "near_overlap": """SELECT instruction_id || ' is like ' || other_id FROM "overlaps" WHERE similarity < 1""",
    "repeated_instructions": "SELECT id || ' repeats ' || other_id FROM repeated_instructions",
    "repeated_tools": "SELECT id || ' repeats ' || other_id FROM tool_twins WHERE similarity = 1",
    "similar_tools": "SELECT id || ' is like ' || other_id FROM tool_twins WHERE similarity < 1",
    "blank_descriptions": f"SELECT {_TOOL} FROM tools WHERE live AND description = ''",
    "huge_descriptions": f"SELECT {_TOOL} FROM tools WHERE live AND length(description) > {HUGE_DESCRIPTION}",
    "unreached_gold": "SELECT tool || ' in ' || instruction_id FROM substeps WHERE rank IS NULL AND NOT dropped",
}


def check(project: Project, name: str) -> tuple[int, list[str]]:
    """How many there are, and the first few."""
    (row,) = project.rows(f"SELECT count(*) AS count, min(line, {EXAMPLES}) AS lines FROM ({CHECKS[name]}) t(line)")
    return row["count"], row["lines"] or []


def tool_twins(project: Project) -> pl.DataFrame:
    return project.frame("FROM tool_twins ORDER BY similarity DESC, id")
