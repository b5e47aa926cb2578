"""A template whose controls report back. `assets/panel.js` says how."""

from typing import Any

import streamlit as st

from app.ui import display

_panel = st.components.v2.component(
    "panel", html='<div class="gs-panel"></div>', js=display.asset("panel.js"), isolate_styles=False
)


def clicked(key: str) -> dict[str, Any]:
    """What was clicked in the panel just now, if anything. Ask before drawing, to draw the result."""
    return dict(st.session_state.get(key, {}).get("click") or {})


def draw(key: str, template: str, **values: Any) -> None:
    _panel(key=key, data={"html": display.markup(template, **values)}, on_click_change=lambda: None)
