"""What an import did."""

from collections import Counter
from dataclasses import dataclass, field

SHOWN = 10


@dataclass
class ImportReport:
    sources: list[str] = field(default_factory=list)
    # Each counts `new`, `updated`, `known` (already in the project) and `repeated` (within this import).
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
        lines = [
            f"Imported {self.tools['new']:,} tools, {self.instructions['new']:,} instructions and {self.pairs:,} pairs."
        ]
        for kind, counts in (("tools", self.tools), ("instructions", self.instructions)):
            lines += [
                f"{counts[key]:,} {kind} {text}."
                for key, text in (
                    ("updated", "were updated"),
                    ("known", "were already in the project"),
                    ("repeated", "were repeats, and are kept once"),
                    ("variant", "repeat an id with other documentation; the first stands"),
                )
                if counts[key]
            ]
        notes = [
            (self.contested, "repeated instructions disagree about their gold, and wait for a person"),
            (self.masked_secrets, "keys and tokens were masked"),
            (self.overlaps, "instructions repeat a validation or test instruction, and stay out of training"),
            *((count, f"{what} were left out") for what, count in self.left_out.items()),
        ]
        lines += [f"{count:,} {text}." for count, text in notes if count]
        for names, problem in (
            (self.unknown_gold, "is missing from the catalog"),
            (self.ambiguous_gold, "fits several tools"),
        ):
            if names:
                more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
                listed = ", ".join(name for name, _ in names.most_common(SHOWN)) + more
                lines.append(f"Gold that {problem} holds its instruction back until it is settled: {listed}.")
        return lines
