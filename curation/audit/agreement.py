"""How well annotators agree: Cohen's κ for each two of them, and Krippendorff's α for all."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import Any

import polars as pl


def cohen_kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """None where both always gave the same one label, which chance alone explains."""
    first, second = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance = sum(count * second[label] for label, count in first.items())
    possible = len(pairs) ** 2
    observed = len(pairs) * sum(a == b for a, b in pairs)
    return (observed - by_chance) / (possible - by_chance) if possible > by_chance else None


def krippendorff_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """For nominal labels; each unit holds the labels that it got. None where no two labels could differ."""
    totals: Counter[Hashable] = Counter()
    observed = 0.0
    for labels in units:
        if len(labels) > 1:
            totals.update(labels)
            observed += _unlike(Counter(labels)) / (len(labels) - 1)
    return 1 - (totals.total() - 1) * observed / _unlike(totals) if len(totals) > 1 else None


def agreement(ratings: pl.DataFrame) -> dict[str, Any]:
    """From `store.judgements.ratings`. All but `alpha_three_labels` is about whether a tool is needed."""
    said: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for instruction_id, tool_id, annotator, label in ratings.iter_rows():
        said[instruction_id, tool_id][annotator] = label
    shared = [labels for labels in said.values() if len(labels) > 1]
    couples: dict[tuple[str, str], list[tuple[bool, bool]]] = defaultdict(list)
    for labels in shared:
        for one, other in combinations(sorted(labels), 2):
            couples[one, other].append((labels[one] == "needed", labels[other] == "needed"))
    return {
        "pairs": len(shared),
        "alpha": krippendorff_alpha([label == "needed" for label in labels.values()] for labels in shared),
        "alpha_three_labels": krippendorff_alpha(list(labels.values()) for labels in shared),
        "couples": [
            {
                "annotators": list(names),
                "pairs": len(both),
                "agreed": sum(a == b for a, b in both) / len(both),
                "kappa": cohen_kappa(both),
            }
            for names, both in sorted(couples.items())
        ],
    }


def _unlike(counts: Counter[Hashable]) -> int:
    """The number of ordered pairs of different labels."""
    return counts.total() ** 2 - sum(count**2 for count in counts.values())
