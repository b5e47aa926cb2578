"""Random parts of a project, for previews that must stay quick however large it is."""

import polars as pl

from store.project import Project

# Drawn apart from the Measure sample, whose instructions people have worked on.
_DRAWN = "SELECT id FROM instructions WHERE live ORDER BY md5_number_upper(id) LIMIT $size"


def instruction_ids(project: Project, size: int) -> list[str]:
    return project.column(_DRAWN, {"size": size})


def evidence(project: Project, size: int) -> pl.DataFrame:
    """The curated pairs of up to `size` instructions: the machine's verdict and evidence, whether people have
    spoken and what they said, whether an imported plan leaves the tool unused, and the tool's substep."""
    return project.frame(
        f"""WITH drawn AS MATERIALIZED ({_DRAWN})
        SELECT v.*, l.said IS NOT NULL OR list_contains(i.contested, v.tool_id) AS for_people, l.needed,
            coalesce(len(i.plan.substeps) > 0, false) AS planned,
            list_contains(list_transform(i.plan.substeps, lambda step: step.tool), v.tool_id) AS in_plan,
            coalesce(list_filter(t.steps, lambda step: step.tool = v.tool_id)[1].text, v.clause) AS substep
        FROM (FROM verdicts WHERE live AND instruction_id IN (FROM drawn)) v
        JOIN (FROM instructions WHERE live AND id IN (FROM drawn)) i ON i.id = v.instruction_id
        JOIN (SELECT instruction_id, list_transform(substeps, lambda s: {{tool: s.tool, text: s.text}}) AS steps
            FROM trajectories WHERE live AND instruction_id IN (FROM drawn)) t USING (instruction_id)
        LEFT JOIN labels l USING (instruction_id, tool_id) ORDER BY instruction_id, tool_id""",
        {"size": size},
    )
