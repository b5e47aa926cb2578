"""What people and teachers have done to one instruction."""

from app.ui import display, session
from store import browse, judgements, replies
from store.records import Case


def show_history(case: Case) -> None:
    project, item = session.project(), case.instruction.id
    with project.read():
        decisions, rewrites = judgements.history(project, item), browse.rewrites(project, item)
    # Requests name the teacher's model, and errors its endpoint.
    calls = replies.calls(project, case.trajectory.calls) if case.trajectory and session.person().owner else []
    display.render(
        "trajectories.history", decisions=decisions, rewrites=rewrites, calls=calls, catalog=session.catalog()
    )
