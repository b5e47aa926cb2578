"""The open project, what is cached about it, and who is looking."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import streamlit as st

from curation.audit import access
from curation.catalog import Catalog
from curation.pipeline import Curator
from curation.settings import Settings
from store import sources, versions
from store.links import Person
from store.project import Project
from store.records import digest

T = TypeVar("T")


def folder() -> Path:
    return Path(os.environ["GOLDSIFT_PROJECT"])


def switch_to(path: Path) -> None:
    os.environ["GOLDSIFT_PROJECT"] = str(path.resolve())


def project() -> Project:
    return _project(str(folder()))


def settings() -> Settings:
    return Settings.load(folder())


def recipe() -> str:
    """Names the present data and settings, as trajectories are marked with it."""
    return Curator(project(), settings()).recipe


def catalog() -> Catalog:
    return cached(_catalog, on=("tools",))


def cached(function: Callable[..., T], *arguments: Any, on: tuple[str, ...] = versions.Version._fields) -> T:
    """`function(project, *arguments)`, kept for all sessions until one of the tables `on` changes.
    The result is shared, so leave it as it is."""
    version = versions.version(project())
    key = repr((folder(), function.__module__, function.__qualname__, arguments))
    kept, mark = _shelf(key), [getattr(version, table) for table in on]
    if kept.get("mark") != mark:
        kept.update(value=function(project(), *arguments), mark=mark)
    return kept["value"]


def needs_sign_in() -> bool:
    return bool(os.environ.get("GOLDSIFT_SIGN_IN"))


def cookie_name() -> str:
    # Browsers share cookies between the ports of a host, and each project has its own links.
    return f"goldsift-key-{digest(str(folder()))}" if needs_sign_in() else "goldsift-name"


def credential() -> str:
    """The secret of the visitor's link; without sign-in, the name that they go by."""
    if needs_sign_in() and "key" in st.query_params:
        st.session_state["credential"] = st.query_params.pop("key")
    return st.session_state.get("credential") or unquote(st.context.cookies.get(cookie_name(), ""))


def visitor() -> Person | None:
    """Looked up on every run, so that a revoked link stops working at once."""
    if needs_sign_in():
        return access.sign_in(project(), credential())
    return Person(name=credential() or os.environ.get("USER") or os.environ.get("USERNAME") or "owner", owner=True)


def person() -> Person:
    """The visitor; the run ends here for one who is not signed in."""
    if not (found := visitor()):
        st.error("This link is no longer valid. Ask the project's owner for a new one.")
        st.stop()
    return found


@st.cache_resource(show_spinner=False)
def _project(path: str) -> Project:
    return Project(Path(path))


@st.cache_resource(show_spinner=False, max_entries=64)
def _shelf(key: str) -> dict[str, Any]:
    return {}


def _catalog(project: Project) -> Catalog:
    return Catalog(sources.tools(project))
