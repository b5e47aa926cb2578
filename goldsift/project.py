"""`Project`: all that the command line does to a project, from Python.

Each method loads the libraries that it needs, so that a command with little to do stays quick.
"""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from goldsift.errors import GoldsiftError
from goldsift.files import write_atomically
from goldsift.progress import Progress, shown
from goldsift.records import SPLIT_RANKS, Split
from goldsift.settings import Settings, full_key
from goldsift.store import copies, replies, reports
from goldsift.store.database import Store

if TYPE_CHECKING:
    from goldsift.curation.comparison import Comparison
    from goldsift.curation.export.diff import Diff
    from goldsift.curation.generation import Generated
    from goldsift.curation.importing.removal import Removal
    from goldsift.curation.importing.report import ImportReport
    from goldsift.curation.scoring.refit import RefitReport
    from goldsift.curation.status import Curation, Status

PathLike = str | os.PathLike[str]
Listing = Literal["tools", "instructions", "pairs", "trajectories", "leaks", "unreached", "waiting", "imports"]


class Project:
    """A folder that holds imported data, the machine's verdicts and people's decisions.

    Where a method takes `**settings`, they are spelled as the command line's options are, such as
    `filter="strict"`, `k=20` or `base_url="http://localhost:8000/v1"`. Every fault that you can put right
    raises `GoldsiftError`.

    Parameters
    ----------
    folder
        Where the project is, or is to be.
    create
        Whether to create it now if it is not there. Otherwise only `add` does.
    progress
        Whether to show progress bars, or a function that is told of progress. By default, bars show in a
        terminal or a notebook.
    """

    def __init__(self, folder: PathLike, *, create: bool = True, progress: Progress | bool | None = None) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.progress = progress
        if create:
            self.store = Store(self.folder, create=True)

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    @cached_property
    def store(self) -> Store:
        return Store(self.folder)

    @property
    def settings(self) -> Settings:
        """Those of the last `curate`, as `goldsift.toml` holds them."""
        return Settings.load(self.folder)

    def add(
        self,
        *data: Any,
        name: str = "",
        split: Split | None = None,
        columns: Mapping[str, str] | None = None,
        prefix: str = "",
        hold_out: str | Iterable[str] = (),
        update: bool = False,
        sync: bool = False,
        prerequisites: bool | None = None,
        mask_secrets: bool = True,
        preview: bool = False,
    ) -> "ImportReport":
        """Imports tools, instructions or logs: all of them, or nothing.

        Parameters
        ----------
        data
            Paths of files or folders, lists of dicts, data frames, Arrow tables, or a `datasets.Dataset`.
        name
            What to call data that comes from no file. Data under one name is one source, which `sync` can follow.
        split
            Puts all instructions in this split, whatever the data and its names say.
        columns
            goldsift's field names, each with the data's own name for it.
        prefix
            Goes before every id, to keep data sets apart.
        hold_out
            Services whose instructions are only tested on, in later imports too.
        update
            Replaces records that changed under a known id.
        sync
            Does that too, and removes the records that a known source no longer holds.
        prerequisites
            Whether a step that was not asked for, but that another tool needs, is gold. By default it is,
            except in ToolBench.
        mask_secrets
            Whether keys, tokens and passwords are masked.
        preview
            Only reports what the import would do, with its first few records.
        """
        from goldsift.curation.importing.arrivals import ImportOptions
        from goldsift.curation.importing.importer import import_paths
        from goldsift.curation.importing.sources import as_sources

        if split not in (None, *SPLIT_RANKS):
            raise GoldsiftError(f"There is no split {split}. Choose from {', '.join(SPLIT_RANKS)}.")
        held = tuple(_listed(hold_out))
        options = ImportOptions(split, prefix, update, columns or {}, held, sync, prerequisites, mask_secrets)
        with shown(self.progress) as progress:
            return import_paths(self.folder, list(as_sources(data, name)), options, progress, preview)

    def remove(
        self,
        *,
        tools: str | Iterable[str] = (),
        instructions: str | Iterable[str] = (),
        import_id: int | None = None,
        purge: bool = False,
        preview: bool = False,
    ) -> "Removal":
        """Takes out tools or instructions, or undoes an import.

        People's decisions are kept, and count again if the records come back. With `purge`, the records and the
        decisions about them are erased for good. With `preview`, it only says what would go.
        """
        from goldsift.curation.importing.removal import remove

        with shown(self.progress) as progress:
            return remove(self.store, _listed(tools), _listed(instructions), import_id, purge, preview, progress)

    def rename(self, old: str, new: str) -> str:
        """Gives a tool a new name, and keeps its gold and decisions. Returns its id from now on."""
        from goldsift.curation.importing.removal import rename

        with shown(self.progress) as progress:
            return rename(self.store, old, new, progress)

    def check(self, out: PathLike | None = None, dry_run: bool = False, **settings: Any) -> None:
        """Fails now on whatever would stop a `curate` and an `export` with these settings. It changes nothing."""
        from goldsift.curation.curator import check_ready
        from goldsift.curation.export.writer import check_export

        chosen = self._changed(settings)
        check_export(chosen, Path(out or self.folder / "export"))
        if not dry_run:
            check_ready(chosen)

    def curate(self, *, limit: int | None = None, dry_run: bool = False, **settings: Any) -> "Curation":
        """Filters the gold, writes trajectories and flags leaks. Only what changed is done again.

        The project keeps the settings. `limit` curates only so many instructions. A `dry_run` sends and saves
        nothing, and estimates what an LLM teacher would be asked.
        """
        from goldsift.curation.curator import Curator
        from goldsift.curation.status import Curation

        with shown(self.progress) as progress:
            curator = Curator(self.store, self._changed(settings), progress)
            if dry_run:
                return Curation(*curator.estimate(limit), funnel=None)
            try:
                count = curator.curate(limit)
            except BaseException as error:
                # What was spent is told however the run ended.
                if spent := curator.usage.lines():
                    error.add_note("\n".join(["This run:", *spent]))
                raise
        return Curation(count, curator.usage, reports.funnel(self.store), curator.self_check()["warnings"])

    def generate(
        self, *, per_tool: int = 3, tools: str | Iterable[str] = (), dry_run: bool = False, **settings: Any
    ) -> "Generated":
        """Has an LLM teacher write requests for the tools that lack examples, and imports them.

        Each tool, or each of `tools`, is topped up to `per_tool` examples. The requests are marked as model-written
        and never enter the test split; `curate` then filters them. The settings hold for this call alone.
        """
        from goldsift.curation.generation import generate

        with shown(self.progress) as progress:
            chosen = self._changed(settings)
            return generate(self.store, chosen, progress, dry_run=dry_run, per_tool=per_tool, tools=_listed(tools))

    def compare(self, a: Mapping[str, Any], b: Mapping[str, Any] | None = None) -> "Comparison":
        """Curates under two sets of settings, such as `{"filter": "strict"}`, and puts the results side by side.

        With one set, the other is the project's own. The project's own results stay as they are.
        """
        from goldsift.curation.comparison import compare_settings

        first, second = ({}, a) if b is None else (a, b)
        with shown(self.progress) as progress:
            return compare_settings(self.store, self._changed(first), self._changed(second), progress)

    def adopt(self, **settings: Any) -> None:
        """Switches to other settings all at once, or, if that fails, not at all. It reuses what `compare` made."""
        from goldsift.curation.curator import Curator

        with shown(self.progress) as progress:
            Curator(self.store, self._changed(settings), progress).adopt()

    def refit(self) -> "RefitReport":
        """Refits the default filter on people's labels, and keeps the result if it does better."""
        from goldsift.curation.scoring.refit import refit

        with shown(self.progress) as progress:
            return refit(self.store, self.settings, progress)

    def reset_filter(self) -> None:
        """Goes back to the filter that ships with goldsift."""
        from goldsift.curation.scoring.refit import reset

        reset(self.store)

    def export(self, out: PathLike | None = None, **settings: Any) -> Path:
        """Writes the SFT, GRPO and evaluation sets to `out`, by default the project's `export` folder.

        The settings hold for this export alone.
        """
        from goldsift.curation.export.writer import export

        with shown(self.progress) as progress:
            return export(self.store, self._changed(settings), Path(out) if out else None, progress).path

    def status(self) -> "Status":
        """The funnel, the data's health, the filter's self-check, the audit's progress and the cost so far."""
        from goldsift.curation.audit.summary import audit_summary
        from goldsift.curation.curator import Curator
        from goldsift.curation.status import Status, health

        store = self.store
        # In one read, so that the counts agree, and each table is loaded once.
        with store.read():
            check = Curator(store, self.settings).stored_self_check()
            return Status(reports.funnel(store), health(store), check, audit_summary(store), replies.usage(store))

    def table(self, name: Listing) -> pl.DataFrame:
        """One of the tables that `goldsift list` prints."""
        if name not in reports.LISTINGS:
            raise GoldsiftError(f"There is no table {name}. Choose from {', '.join(reports.LISTINGS)}.")
        return reports.listing(self.store, name)

    def sql(self, query: str) -> pl.DataFrame:
        """Runs one read-only DuckDB query over the project's views, such as `pairs`."""
        return reports.query(self.store, query)

    def export_decisions(self, file: PathLike) -> None:
        """Writes every decision to a .csv or .jsonl file."""
        from goldsift.curation.audit.transfer import export_decisions

        form = Path(file).suffix.lower()[1:]
        if form not in ("csv", "jsonl"):
            raise GoldsiftError(f"The name of {file} must end in .csv or .jsonl.")
        write_atomically(Path(file), export_decisions(self.store, form))

    def import_decisions(self, file: PathLike) -> tuple[int, int]:
        """Adds the decisions of such a file. Returns how many were new, and how many known or outdated."""
        from goldsift.curation.audit.transfer import import_decisions

        return import_decisions(self.store, Path(file))

    def invite(self, name: str, url: str = "http://localhost:8501", owner: bool = False) -> str:
        """A new secret link with which this person signs in to the workbench at `url`."""
        from goldsift.curation.audit.access import invite

        return invite(self.store, name, url, owner)

    def revoke(self, name: str) -> None:
        """Ends a person's link. Their decisions stay."""
        from goldsift.curation.audit.access import revoke

        revoke(self.store, name)

    def copy_prompts(self) -> list[Path]:
        """Copies the LLM teacher's prompts into the project, where you can change them."""
        from goldsift.curation.teachers.llm.templates import copy_built_in

        return copy_built_in(self.store.folder)

    def backup(self, destination: PathLike | None = None) -> Path:
        """Copies the project to a new folder, by default under its `backups`. Others can go on working."""
        return copies.back_up(self.store, Path(destination) if destination else None)

    def _changed(self, changes: Mapping[str, Any]) -> Settings:
        from goldsift.curation.retrieval import check_retriever

        given = {full_key(key): value for key, value in changes.items() if value is not None}
        # A folder must still be found when the project is used from somewhere else.
        for key in {"encoder", "retriever.name"} & given.keys():
            given[key] = str(Path(given[key]).resolve() if Path(given[key]).is_dir() else given[key])
        if "export.formats" in given:
            given["export.formats"] = _listed(given["export.formats"])
        settings = self.settings.changed(given)
        if "retriever.name" in given:
            check_retriever(settings.retriever.name)
        for_teacher = any(key.startswith("teacher.") for key in given) and "teacher.name" not in given
        if for_teacher and settings.teacher.name == "local":
            raise GoldsiftError("Options for an LLM teacher need --teacher openai.")
        return settings


def diff(before: PathLike, after: PathLike) -> "Diff":
    """The rows, gold and tools that differ between two exports, each with its cause."""
    from goldsift.curation.export.diff import diff_exports
    from goldsift.curation.export.folder import ExportFolder

    return diff_exports(ExportFolder(before), ExportFolder(after))


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))
