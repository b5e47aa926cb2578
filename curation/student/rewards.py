"""The paper's two rewards."""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Match(NamedTuple):
    tool_id: str
    rank: int


def match_gold(candidates: Sequence[Sequence[str]], gold: Collection[str]) -> list[Match | None]:
    """Each substep in turn takes its best-ranked gold tool that no earlier substep took."""
    free = set(gold)
    matches: list[Match | None] = []
    for found in candidates:
        match = next((Match(tool, rank) for rank, tool in enumerate(found, 1) if tool in free), None)
        if match:
            free.remove(match.tool_id)
        matches.append(match)
    return matches


def plan_reward(candidates: Sequence[Sequence[str]], gold: Collection[str]) -> float:
    """The F1 of the share of substeps that match and of the gold's mean reciprocal rank."""
    ranks = [match.rank for match in match_gold(candidates, gold) if match]
    if not ranks:
        return 0.0
    precision = len(ranks) / len(candidates)
    recall = sum(1 / rank for rank in ranks) / len(set(gold))
    return 2 * precision * recall / (precision + recall)


def select_reward(selected: Collection[str] | None, gold: Collection[str]) -> float:
    return float(selected is not None and set(selected) == set(gold))
