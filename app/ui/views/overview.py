"""The funnel, the state of the audit, and data health."""

from app.ui import display, session
from store import listings


def show() -> None:
    display.heading("Overview", session.folder().name)
    display.table([{"Stage": name, "Count": count} for name, count in session.cached(listings.funnel).items()])
