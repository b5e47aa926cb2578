"""Trajectories that need another look."""

from collections.abc import Sequence

from store.project import Project, among, id_list


def failed(project: Project, recipe: str) -> list[str]:
    return project.column(
        "SELECT instruction_id FROM trajectories WHERE live AND recipe = ? AND status = 'failed' ORDER BY ALL", [recipe]
    )


def by_settings(project: Project, ids: Sequence[str]) -> dict[str, list[str]]:
    """The instructions, grouped by the settings (as JSON) under which their trajectories were written."""
    rows = project.rows(
        f"""SELECT settings, list(instruction_id ORDER BY instruction_id) AS ids
        FROM trajectories JOIN recipes USING (recipe) WHERE live AND {among("instruction_id")} GROUP BY ALL""",
        id_list(ids),
    )
    return {row["settings"]: row["ids"] for row in rows}
