"""The funnel, the state of the audit, and data health."""

from typing import Any

import streamlit as st

from goldsift.app.ui import display, jobs, session, tasks
from goldsift.app.ui.navigation import page_link
from goldsift.curation.audit.summary import disputed, standing
from goldsift.curation.export.preview import uncurated
from goldsift.curation.status import funnel_steps, self_check_lines
from goldsift.records import WAITING
from goldsift.store import audit, replies, results

LOSSES = ("dropped", "discarded", "failed")


def show() -> None:
    settings = session.settings()
    teacher = settings.teacher.name if settings.teacher.name == "local" else settings.teacher.model
    retriever = f"{settings.retriever.name} retriever, K = {settings.retriever.k}"
    display.heading(
        "Overview", f"{session.folder().name} · {settings.filter.name} filter · {teacher} teacher · {retriever}"
    )
    jobs.status("overview")
    status, curator = session.status(), session.curator()
    counts, summary = status.funnel, status.audit
    decided = counts["pairs"] - counts["pending_pairs"]
    display.tiles(
        [
            ("Instructions", counts["instructions"], f"over {counts['tools']:,} tools"),
            ("Gold kept", display.ratio(counts["kept_pairs"], decided), f"of {decided:,} decided pairs"),
            (
                "Gold among candidates",
                display.ratio(counts["gold_among_candidates"], counts["substeps"]),
                f"of {counts['substeps']:,} substeps",
            ),
            ("Rewrites that leak", counts["leaky_rewrites"], f"against {counts['leaky_drafts']:,} drafts"),
        ]
    )
    if due := len(session.cached(uncurated, curator.recipe)):
        _next_step(f"Instructions not curated under the present settings: {due:,}.", "warn", "data", "Curate")
    # The self-check is a file, so no table tells when it is new.
    check = curator.stored_self_check()
    for warning in check["warnings"] if check else ():
        display.notice(tasks.in_page_words(warning), "warn")
    if summary["checked"]:
        _next_step(standing(summary), "good", "estimates", "Estimates")
    else:
        _next_step(standing(summary), "warn", "audit", "Measure it", queue="Measure")
    if summary["disputes"]:
        _next_step(disputed(summary), "warn", "disagreements", "Settle them")
    if waiting := session.cached(audit.waiting_counts):
        reasons = "; ".join(f"{count:,} as {WAITING[reason]}" for reason, count in waiting.items())
        message = f"Instructions held back for a person: {sum(waiting.values()):,} ({reasons})."
        _next_step(message, "warn", "audit", "Fix them", queue="Fix")
    left, right = st.columns([3, 2], gap="medium")
    with left:
        display.render("project.funnel", groups=_groups(counts))
        if behind := len(session.cached(results.overruled)):
            st.caption(
                f"People have decided about {behind:,} instructions since the last curation or export. "
                "The counts of pairs show that already; those of trajectories will after the next one."
            )
        if (usage := replies.usage(session.store())).requests:
            display.text("\n".join(usage.lines()))
    with right:
        lines = self_check_lines(check and check | {"warnings": []})
        display.render("parts.listed", title="The filter's self-check", lines=map(tasks.in_page_words, lines))
        display.render("project.health", findings=status.health)


def _groups(counts: dict[str, int]) -> list[tuple[str, int, list[Any]]]:
    groups: list[tuple[str, int, list[Any]]] = []
    for label, count in funnel_steps(counts)[1:]:
        if not label.startswith(" "):
            groups.append((label, count, []))
            continue
        label = label.strip()
        tone = "bad" if label.startswith(LOSSES) else "gold" if label.startswith(("kept", "with")) else ""
        groups[-1][2].append((label[0].upper() + label[1:], count / (groups[-1][1] or 1), count, tone))
    return groups


def _next_step(message: str, tone: str, view: str, action: str, **parameters: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"step {action}"):
        display.notice(message, tone)
        page_link(view, action, **parameters)
