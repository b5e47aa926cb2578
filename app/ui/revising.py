"""Reading an instruction with people's latest decisions already worked in."""

import threading

import streamlit as st

from app.ui import session
from curation.pipeline import Curator
from store import cases
from store.records import Case

# A curator does one thing at a time, and all sessions share it.
_using = threading.Lock()


def current_case(instruction_id: str) -> Case | None:
    found = cases.load(session.project(), [instruction_id])
    if found and found[0].trajectory and found[0].trajectory.decided != found[0].decided:
        with st.spinner("Checking again…"), _using:
            _curator().apply_decisions([instruction_id])
        found = cases.load(session.project(), [instruction_id])
    return found[0] if found else None


def curate_one(instruction_id: str) -> None:
    """Unlike `current_case`, this may make paid calls."""
    with st.spinner("Asking the teacher…"), _using:
        _curator().curate(only=[instruction_id])


def _curator() -> Curator:
    fresh = Curator(session.project(), session.settings())
    return _warm(str(session.folder()), fresh.recipe, fresh.settings.model_dump_json(), fresh)


@st.cache_resource(show_spinner=False, max_entries=1)
def _warm(folder: str, recipe: str, settings: str, _fresh: Curator) -> Curator:
    """The first curator for this work, which has its models loaded."""
    return _fresh
