"""Cuts an instruction into the requests that it makes."""

import re

_BOUNDARY = re.compile(r"(?<=[.?!])\s+(?=[A-Z])|\n+|,? and (?=(?:also|then|get|find|provide|fetch|suggest)\b)")
_LEAD_IN = re.compile(
    r"^(?:(?:also|additionally|finally|lastly|then|please|(?:can|could) you|provide (?:me|us) with),? )+",
    re.I,
)


def clauses(instruction: str) -> list[str]:
    """Never empty."""
    parts = (_LEAD_IN.sub("", part.strip()).rstrip(".?!") for part in _BOUNDARY.split(instruction))
    return [part for part in parts if part] or [instruction]
