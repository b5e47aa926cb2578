"""Decides which instructions are due, and has them curated. Only those whose inputs changed are done again.

A run with nothing to do must be quick, so models, indexes and their libraries load when first needed.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goldsift.catalog import Catalog
from goldsift.curation.retrieval import retriever_version
from goldsift.curation.scheduler import Result
from goldsift.curation.scoring.recipe import assessment_recipe
from goldsift.curation.teachers import check_teacher, sole_payer, teacher_identity
from goldsift.curation.teachers.base import Mode
from goldsift.errors import GoldsiftError
from goldsift.files import source_digest, write_atomically
from goldsift.llm.completions import Stopped, Usage
from goldsift.progress import Progress, silent
from goldsift.records import Case, Decision, digest
from goldsift.settings import Settings
from goldsift.store import audit, datasets, results
from goldsift.store.database import Store

if TYPE_CHECKING:
    from goldsift.curation.run import Models, Run

# The code that trajectories come from, beside that of their assessments.
CODE = [Path(__file__).with_name(name) for name in ("trajectory.py", "teachers", "leakage", "student", "filters.py")]
DRY_RUN_SAMPLE = 300
SELF_CHECK = ".goldsift-self-check.json"


def check_ready(settings: Settings) -> None:
    """Fails at once on a missing encoder, or on a wrong key, model or URL. It changes nothing."""
    from goldsift.curation.text.encoder import load_encoder

    check_teacher(settings)
    load_encoder(settings.encoder)


class Curator:
    """Keep one for as long as settings and data stay the same. Threads may share it."""

    def __init__(self, store: Store, settings: Settings, progress: Progress = silent) -> None:
        self.store = store
        self.settings = settings
        self.progress = progress
        self.uses_llm = settings.teacher.name != "local"
        self.assessment_recipe = assessment_recipe(store, settings)
        self.recipe = digest(
            source_digest(*CODE),
            self.assessment_recipe,
            settings.model_dump(include={"filter", "retriever"}),
            teacher_identity(store, settings),
            *retriever_version(settings.retriever.name),
        )
        # What the last run asked of an LLM.
        self.usage = Usage()

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(datasets.tools(self.store))

    @cached_property
    def models(self) -> "Models":
        from goldsift.curation.run import Models

        return Models(self.store, self.catalog, self.settings, self.recipe, self.assessment_recipe)

    def curate(self, limit: int | None = None, only: Collection[str] | None = None) -> int:
        """Brings the project, or `only` these instructions, up to date, and returns how many that took.
        If the teacher leaves work undone, the rest is saved and `Stopped` says why."""
        with sole_payer(self.store, self.uses_llm and only is None):
            ids, failed = self._due(limit, only)
            run = self._run("ask", ids) if ids else None
            self._check_new_models()
            self.settings.save(self.store.folder)
            if run:
                self._finish(run, failed, partial(self.self_check, run) if only is None else None)
            elif only is None:
                self.self_check()
        return len(ids)

    def self_check(self, run: "Run | None" = None) -> dict[str, Any]:
        """What the filter catches of errors that are planted in this project's data. A `run` lends its models."""
        if (found := self.stored_self_check()) is None:
            from goldsift.curation.scoring.self_check import self_check

            found = self_check(self.store, self.catalog, self.settings, run.assessor if run else None)
            with suppress(PermissionError):
                write_atomically(self.store.folder / SELF_CHECK, json.dumps({self._self_check_key(): found}))
        return found

    def stored_self_check(self) -> dict[str, Any] | None:
        """None if the data or the filter has changed since."""
        with suppress(OSError, ValueError):
            return json.loads((self.store.folder / SELF_CHECK).read_bytes()).get(self._self_check_key())
        return None

    def _self_check_key(self) -> str:
        data = datasets.instructions_digest(self.store)
        return digest(self.assessment_recipe, self.settings.filter.model_dump(), data)

    def try_out(self) -> None:
        """Curates beside the project's own results, which stay as they are. It goes on where it was stopped."""
        with sole_payer(self.store, self.uses_llm):
            if ids := results.stale(self.store, self.recipe, live=False):
                self._finish(self._run("ask", ids, live=False), ())

    def adopt(self) -> None:
        """Switches the project to these settings all at once, or, if the run fails or is stopped, not at all."""
        self.try_out()
        with self.store.write():
            results.make_live(self.store, self.recipe)
            self.settings.save(self.store.folder)
        self.self_check()

    def retry(self, decision: Decision, progress: Progress = silent, check: Callable[[], object] = bool) -> None:
        """Has the teacher write a text again. The `retry` decision is saved only with the new text.
        `progress` is called while the teacher works, and cancels the wait by raising.
        `check` is called just before the save, and refuses it by raising."""
        run = self._run("ask", [decision.instruction_id], progress=progress)
        before = results.last_decision(self.store, decision.instruction_id)
        found: list[Result] = []
        run.start(excused=run.ids, save=found.extend, supposing=decision)
        if not found or found[0][1].status in ("pending", "failed"):
            raise Stopped(found[0][1].problem if found else "The instruction is no longer in the project.")
        verdicts, trajectory = found[0]
        with self.store.write():
            check()
            overtaken = results.last_decision(self.store, decision.instruction_id) != before
            audit.save_decisions(self.store, [decision])
            # If someone decided meanwhile, the trajectory is built again later, from the stored replies.
            if not overtaken:
                decided = results.last_decision(self.store, decision.instruction_id)
                run.save([(verdicts, trajectory.model_copy(update={"decided": decided}))])

    def apply_decisions(self, ids: Sequence[str] | None = None) -> None:
        """Rebuilds the trajectories that people have decided about since. It never makes a paid call:
        an instruction that needs one is left pending for the next `curate`."""
        for curator, group in self._overruled(ids):
            curator._run("stored", group).start(excused=set(group))

    def with_decisions(self, cases: Sequence[Case]) -> list[Case]:
        """The cases as `apply_decisions` would leave them. Nothing is saved, so a page that only reads can ask."""
        found: list[Result] = []
        due = [case.instruction.id for case in cases if case.trajectory and case.trajectory.decided != case.decided]
        for curator, group in self._overruled(due) if due else ():
            run = curator._run("stored", group)
            run.saves_assessments = False
            run.start(excused=set(group), save=found.extend)
        built = {trajectory.instruction_id: trajectory for _, trajectory in found}
        return [
            case.model_copy(update={"trajectory": built.get(case.instruction.id, case.trajectory)}) for case in cases
        ]

    def current(self, ids: Sequence[str]) -> set[str]:
        """Those whose trajectory is this recipe's, or will be once people's decisions are worked in."""
        rebuilt = (group for curator, group in self._overruled(ids) if curator is self)
        return results.made_under(self.store, self.recipe, ids).union(*rebuilt)

    def estimate(self, limit: int | None = None) -> tuple[int, Usage]:
        """How many instructions `curate` would take, and what it would ask for them, retries aside.
        Nothing is sent or saved."""
        ids, _ = self._due(limit, None)
        if not (ids and self.uses_llm):
            return len(ids), Usage()
        run = self._run("estimate", sorted(ids, key=digest)[:DRY_RUN_SAMPLE])
        run.start(excused=run.ids, save=lambda finished: None)
        usage, factor = run.teacher.usage(), len(ids) / len(run.ids)
        prompt, completion = round(usage.prompt_tokens * factor), round(usage.completion_tokens * factor)
        cost = self.settings.teacher.cost(prompt, completion)
        requests = round(usage.requests * factor)
        return len(ids), Usage(requests=requests, prompt_tokens=prompt, completion_tokens=completion, cost=cost)

    def _overruled(self, ids: Sequence[str] | None) -> Iterator[tuple["Curator", list[str]]]:
        """The instructions that people have decided about since their trajectory, by the curator that rebuilds them."""
        overruled = results.overruled(self.store)
        due = overruled if ids is None else sorted(set(overruled).intersection(ids))
        for saved, group in results.by_settings(self.store, due).items() if due else ():
            # A decision must not swap the teacher of an instruction that a new one has yet to reach.
            teacher = Settings.model_validate_json(saved).teacher
            if teacher.identity() == self.settings.teacher.identity():
                yield self, group
            else:
                yield Curator(self.store, self.settings.model_copy(update={"teacher": teacher}), self.progress), group

    def _due(self, limit: int | None, only: Collection[str] | None) -> tuple[list[str], set[str]]:
        """The instructions to curate, ending with those that failed before, which are also given apart."""
        failed = results.failed(self.store, self.recipe) if self.uses_llm else []
        ids = dict.fromkeys([*results.stale(self.store, self.recipe), *failed])
        if not ids and not self.catalog and not datasets.instruction_ids(self.store):
            raise GoldsiftError("The project is empty. Add tools and instructions with `goldsift import`.")
        wanted = ids if only is None else set(only)
        return [id_ for id_ in ids if id_ in wanted][:limit], set(failed)

    def _check_new_models(self) -> None:
        """An encoder or a retriever that cannot be loaded must fail before it is saved as the project's."""
        saved = Settings.load(self.store.folder)
        if self.settings.encoder != saved.encoder:
            from goldsift.curation.text.encoder import load_encoder

            load_encoder(self.settings.encoder)
        if self.settings.retriever.name != saved.retriever.name and self.catalog:
            _ = self.models.retriever

    def _run(self, mode: Mode, ids: list[str], live: bool = True, progress: Progress | None = None) -> "Run":
        from goldsift.curation.run import Run

        return Run(self.models, mode, ids, progress or self.progress, live)

    def _finish(
        self, run: "Run", failed_before: Collection[str], once_loaded: Callable[[], object] | None = None
    ) -> None:
        try:
            scheduler = run.start(excused=failed_before, once_loaded=once_loaded)
        finally:
            self.usage = run.teacher.usage()
        if pending := scheduler.statuses["pending"]:
            raise Stopped(f"{pending:,} of {len(run.ids):,} instructions stay pending. {scheduler.problems['pending']}")
