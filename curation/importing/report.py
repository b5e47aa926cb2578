"""What an import did."""

from collections import Counter
from dataclasses import dataclass, field

SHOWN = 10
_OUTCOMES = {
    "updated": "updated",
    "known": "already in the project",
    "repeated": "repeated, and kept once",
    "variant": "repeated with other documentation, where the first stands",
}


@dataclass
class ImportReport:
    sources: list[str] = field(default_factory=list)
    # Each counts `new` and the keys of _OUTCOMES.
    tools: Counter[str] = field(default_factory=Counter)
    instructions: Counter[str] = field(default_factory=Counter)
    pairs: int = 0
    contested: int = 0
    masked_secrets: int = 0
    overlaps: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    unknown_gold: Counter[str] = field(default_factory=Counter)
    ambiguous_gold: Counter[str] = field(default_factory=Counter)

    def lines(self) -> list[str]:
        headline = (
            f"Imported {self.tools['new']:,} tools, {self.instructions['new']:,} instructions and {self.pairs:,} pairs."
        )
        counts = [
            (counted[key], f"{kind} {text}")
            for kind, counted in (("tools", self.tools), ("instructions", self.instructions))
            for key, text in _OUTCOMES.items()
        ]
        counts += [
            (self.contested, "repeated instructions that disagree about their gold, and wait for a person"),
            (self.masked_secrets, "keys, tokens and passwords masked"),
            (self.overlaps, "instructions that overlap with validation or test, and stay out of training"),
            *((count, f"{what}, left out") for what, count in self.left_out.items()),
            (len(self.unknown_gold), f"gold names missing from the catalog, {_waiting(self.unknown_gold)}"),
            (len(self.ambiguous_gold), f"gold names that fit several tools, {_waiting(self.ambiguous_gold)}"),
        ]
        return [headline, *(f"{count:>9,}  {text}" for count, text in counts if count)]


def _waiting(names: Counter[str]) -> str:
    listed = ", ".join(name for name, _ in names.most_common(SHOWN)) + (", …" if len(names) > SHOWN else "")
    return f"whose instructions wait for a person: {listed}"
