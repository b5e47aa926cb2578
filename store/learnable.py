"""The decisions that a filter may learn from."""

from collections import defaultdict

from store.project import Project


def labels(project: Project) -> dict[str, dict[str, str]]:
    """People's agreed labels, by instruction and tool. What must stay able to judge the filter is left out: test
    instructions and their repeats, and any instruction that was ever dealt to someone for a blind audit."""
    rows = project.rows(
        """WITH tests AS (SELECT id FROM instructions WHERE live AND split = 'test')
        SELECT instruction_id, tool_id, label FROM labels
        WHERE needed IS NOT NULL AND instruction_id NOT IN (
            FROM tests
            UNION SELECT instruction_id FROM "overlaps" WHERE other_id IN (FROM tests)
            UNION SELECT instruction_id FROM decisions WHERE queue IN ('measure', 'test')
            UNION SELECT instruction_id FROM claims WHERE queue IN ('measure', 'test')
        ) ORDER BY ALL"""
    )
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        found[row["instruction_id"]][row["tool_id"]] = row["label"]
    return dict(found)
