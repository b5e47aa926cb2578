"""Runs the stages over a project, redoing only the instructions whose inputs changed."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from curation.catalog import Catalog
from curation.leakage import detector
from curation.progress import Progress, silent
from curation.retrieval import open_retriever
from curation.scoring.recipe import assessment_recipe
from curation.settings import Settings
from store import cases, sources
from store.errors import GoldsiftError
from store.project import Project
from store.records import digest

if TYPE_CHECKING:
    from curation.stages import Stages

# Raise it when a change to the code changes trajectories.
VERSION = 1
SAVE_EVERY = 500


class Curator:
    """Loads each model and index when first needed. Keep one for as long as settings and data stay the same."""

    def __init__(self, project: Project, settings: Settings, progress: Progress = silent) -> None:
        self.project = project
        self.settings = settings
        self.progress = progress
        self.assessment_recipe = assessment_recipe(project, settings)
        self.recipe = digest(
            VERSION,
            detector.VERSION,
            self.assessment_recipe,
            settings.model_dump(include={"filter", "retriever"}),
            settings.teacher.identity(),
        )

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(sources.tools(self.project))

    @cached_property
    def stages(self) -> "Stages":
        from curation.stages import Stages
        from curation.teachers import open_teacher

        return Stages(
            self.settings,
            open_teacher(self.catalog, self.settings),
            open_retriever(self.catalog, self.settings.retriever, self.settings.encoder),
            detector.LeakDetector(self.catalog, self.settings.encoder),
        )

    def curate(self, limit: int | None = None) -> int:
        """Brings the project up to date under these settings, and returns how many instructions that took."""
        if not sources.instruction_ids(self.project):
            raise GoldsiftError("The project has no instructions. Add some with `goldsift import`.")
        ids = cases.untaught(self.project, self.recipe)[:limit]
        if ids:
            # Whatever cannot be loaded fails here, before anything is saved.
            _ = self.stages
            self._assess(ids)
        self.settings.save(self.project.folder)
        self._teach(ids)
        return len(ids)

    def apply_decisions(self, ids: Sequence[str] | None = None) -> None:
        """Rebuilds the trajectories that people have decided about since. It never makes a paid call:
        an instruction that needs one is left pending for the next `curate`."""
        overruled = cases.overruled(self.project)
        due = overruled if ids is None else sorted(set(overruled).intersection(ids))
        if due:
            self._assess(due)
            self._teach(due)

    def _assess(self, ids: Sequence[str]) -> None:
        due = sorted(set(cases.unassessed(self.project, self.assessment_recipe)).intersection(ids))
        if not due:
            return
        from curation.scoring.assessor import Assessor

        assessor = Assessor(self.project, self.catalog, self.settings, self.progress)
        done = 0
        for chunk in cases.chunks(due, SAVE_EVERY):
            self.progress("Scoring gold", done, len(due))
            assessments = assessor.assess(sources.instructions(self.project, chunk))
            cases.save_assessments(self.project, self.assessment_recipe, assessments)
            done += len(chunk)
        self.progress("Scoring gold", done, len(due))

    def _teach(self, ids: Sequence[str]) -> None:
        async def teach() -> None:
            done = 0
            for chunk in cases.chunks(ids, SAVE_EVERY):
                results = [await self.stages.run(case) for case in cases.load(self.project, chunk)]
                verdicts = [verdict for found, _ in results for verdict in found]
                cases.save_trajectories(self.project, self.recipe, verdicts, [result[1] for result in results])
                done += len(chunk)
                self.progress("Writing trajectories", done, len(ids))

        if ids:
            cases.save_recipe(self.project, self.recipe, self.settings.model_dump_json(exclude={"export"}))
            asyncio.run(teach())
