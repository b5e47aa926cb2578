"""Settling the pairs on which annotators disagree."""

import streamlit as st

from app.ui import display, panel, session
from curation.audit import actions
from curation.audit.disputes import load_disputes
from store import judgements

SHOWN = 20


def show() -> None:
    project, annotator = session.project(), session.person().name
    display.heading("Disagreements", "An instruction stays out of exports until its disputed tools are settled.")
    if (click := panel.clicked("disputes")).get("do") in display.LABELS:
        actions.settle(project, annotator, click["item"], click["tool"], click["do"])
        st.session_state.setdefault("settled", []).append((click["item"], click["tool"]))
    settled = st.session_state.get("settled", [])
    count, undo = st.columns([4, 1], vertical_alignment="center")
    if undo.button("Undo last settlement", disabled=not settled, width="stretch") and settled:
        item, tool = settled.pop()
        actions.settle(project, annotator, item, tool, "")
        st.rerun()
    pairs = judgements.disputes(project)
    count.caption(f"{len(pairs):,} to settle" + (f"; the first {SHOWN} are shown" if len(pairs) > SHOWN else ""))
    if not pairs:
        display.empty(
            "Nothing to settle",
            "Pairs appear here when two annotators differ on whether a tool is needed. "
            "A share of each audit queue goes to two of them.",
        )
        return
    found = load_disputes(project, session.catalog(), pairs[:SHOWN])
    panel.draw("disputes", "disagreements.disputes", found=found)
