"""People's edits and leak rulings, applied to a trajectory's texts."""

from collections.abc import Sequence

from store.records import Case, Decision, Leak, TextField, digest


def author(edit: Decision) -> str:
    return f"person:{edit.annotator}"


def ruled_leaks(
    case: Case, field: TextField, index: int | None, tool_id: str, text: str, found: Sequence[Leak]
) -> list[Leak]:
    """The detector's spans as people confirmed or cleared them, and the spans that people added.
    A ruling holds only for the very text that the person read."""
    leaks = {(leak.start, leak.end): leak for leak in found}
    for ruling in case.revisions:
        if (ruling.kind, ruling.field, ruling.tool_id, ruling.basis) != (
            "span",
            field,
            tool_id,
            digest(text),
        ):
            continue
        span = ruling.start, ruling.end
        known = leaks[span].model_dump() if span in leaks else None
        if ruling.value != "cleared":
            added = {
                "field": field,
                "index": index,
                "start": span[0],
                "end": span[1],
                "quote": text[slice(*span)],
            }
            leaks[span] = Leak.model_validate({**(known or added), "kind": ruling.value, "status": "confirmed"})
        elif known:
            leaks[span] = Leak.model_validate({**known, "status": "cleared"})
    return [leaks[span] for span in sorted(leaks)]
