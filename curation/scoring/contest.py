"""Features of the gold set as a whole: how each tool fares against the others in claiming a request."""

import numpy as np
from scipy.optimize import linear_sum_assignment

Features = dict[str, np.ndarray]

# A fit below these is no match: the least that a rival counts as, and the least that adds to a matching.
NO_RIVAL, NO_MATCH = 0.2, 0.1
MAX_MARGIN = 0.3


def contest(fits: dict[str, np.ndarray]) -> Features:
    """From each named matrix of tools by segments, four numbers for each tool:

    best     its fit with its best segment
    margin   its lead there over the other gold tools
    lead     its greatest lead on any segment
    gain     what the best one-to-one matching loses without it
    """
    fit = np.stack(list(fits.values()))
    kinds, tools, _ = fit.shape
    ranked = np.sort(fit, axis=1)
    first, second = ranked[:, -1:], ranked[:, -2:-1] if tools > 1 else 0.0
    rivals = np.where(fit == first, second, first)
    margin = (fit - rivals)[np.arange(kinds)[:, None], np.arange(tools), fit.argmax(axis=2)]
    measures = {
        "best": fit.max(axis=2),
        "margin": np.minimum(np.maximum(margin, -MAX_MARGIN), MAX_MARGIN),
        "lead": (fit - np.maximum(rivals, NO_RIVAL)).max(axis=2),
        "gain": [_gains(worth) for worth in np.maximum(fit - NO_MATCH, 0)],
    }
    return {f"{name}_{measure}": rows[kind] for measure, rows in measures.items() for kind, name in enumerate(fits)}


def _gains(worth: np.ndarray) -> np.ndarray:
    favourites = worth.argmax(axis=1).tolist()
    if len(set(favourites)) == len(favourites):
        return worth.max(axis=1)
    rows, columns = linear_sum_assignment(worth, maximize=True)
    gains = np.zeros(len(worth))
    total = sum(worth[rows, columns].tolist())
    for row in rows:
        without = worth.copy()
        without[row] = 0
        gains[row] = total - sum(without[linear_sum_assignment(without, maximize=True)].tolist())
    return gains
