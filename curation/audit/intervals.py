"""Shares estimated from a sample of instructions, with 95% intervals.

The pairs of one instruction tend to be right or wrong together, so the instruction is the unit. The interval is
Korn and Graubard's: Clopper and Pearson's, at the number of independent observations that would vary as much.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

TAIL = 0.025
# Half-widths worth aiming for, widest first.
MARGINS = (0.1, 0.05, 0.03, 0.02, 0.01)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    # How many cases the share is of.
    of: int
    # About `more` further instructions would bring the interval within ±`margin`.
    more: int
    margin: float


def estimate(hits: ArrayLike, cases: ArrayLike, population: int) -> Estimate | None:
    """The share that hits are of cases, each counted per sampled instruction. None without any case."""
    hit, case = np.asarray(hits, dtype=float), np.asarray(cases, dtype=float)
    sampled, total = len(case), float(case.sum())
    if not total:
        return None
    share = float(hit.sum() / total)
    variance = float(((hit - share * case) ** 2).sum() / total**2)
    # With no variance to go by, assume the worst: that an instruction's pairs always go together.
    independent = share * (1 - share) / variance if variance > 1e-12 else float(np.count_nonzero(case))
    per_instruction = min(independent, total) / sampled

    def interval(size: int) -> tuple[float, float]:
        if size >= population:
            return share, share
        return _clopper_pearson(share, per_instruction * size / (1 - size / population))

    def half_width(size: int) -> float:
        low, high = interval(size)
        return (high - low) / 2

    margin = next((margin for margin in MARGINS if margin < half_width(sampled)), 0.0)
    more = bisect_left(range(sampled, population), True, key=lambda size: half_width(size) <= margin) if margin else 0
    return Estimate(share, *interval(sampled), int(total), more, margin)


def _clopper_pearson(share: float, size: float) -> tuple[float, float]:
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, TAIL) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if misses else 1.0
    return float(low), float(high)
