"""A score in words."""

from collections.abc import Sequence

QUOTED_CHARACTERS = 120
CITED_WORDS = 5
SURE = 0.75

_GAPS = {
    "blank": "The tool has no description to judge by.",
    "foreign": "The tool's description does not read as English.",
    "instruction": "The instruction does not read as English.",
}


def judged(score: float, likely: bool, clause: str, shared: Sequence[str], rival: str) -> str:
    if likely:
        how = f"shared words: {', '.join(shared[:CITED_WORDS])}" if shared else "in other words"
        text = f"{'Serves' if score >= SURE else 'May serve'} {_quoted(clause)} ({how})."
        return f"{text} {rival} may cover that too." if rival and score < SURE else text
    if rival:
        return f"Redundant with {rival}, which serves {_quoted(clause)} as well or better."
    return f"{'Not' if score <= 1 - SURE else 'Probably not'} asked for: the nearest request is {_quoted(clause)}."


def unjudged(gap: str, clause: str) -> str:
    return f"{_GAPS[gap]} That is no reason to drop it, and it may serve {_quoted(clause)}."


def idle(gap: str) -> str:
    return f"Other gold tools serve every request, and nothing points to this one. {_GAPS[gap]}"


def paraphrase(clause: str, cosine: float) -> str:
    return f"The nearest request is {_quoted(clause)} (cosine {cosine:.2f})."


def _quoted(clause: str) -> str:
    return f"“{clause}”" if len(clause) <= QUOTED_CHARACTERS else f"“{clause[:QUOTED_CHARACTERS].rstrip()}…”"
