"""People's decisions."""

from collections.abc import Sequence

from store.project import Project, among, id_list
from store.records import Decision


def save(project: Project, decisions: Sequence[Decision]) -> int:
    """Stores all of the decisions or none, and returns how many were new. On return they are on disk."""
    with project.write():
        by_key = {decision.key: decision for decision in decisions}
        known = set(project.column(f"SELECT key FROM decisions WHERE {among('key')}", id_list(list(by_key))))
        (last,) = project.column("SELECT coalesce(max(seq), 0) FROM decisions")
        new = [decision for key, decision in by_key.items() if key not in known]
        project.append("decisions", [{**d.model_dump(), "seq": seq} for seq, d in enumerate(new, last + 1)])
    return len(new)
