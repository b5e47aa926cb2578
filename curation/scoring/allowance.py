"""The benefit of the doubt for a project whose instructions name their tools less plainly than ToolBench's do.

An instruction's best gold tool is nearly always right, in noisy data too. So when even the best tools match
weakly, the cause is the project's wording, and a weak match says that much less about any of its tools.
"""

from collections.abc import Sequence

import numpy as np

# Projects differ by this much in logits without being of different kinds.
TOLERANCE = 0.4
# The full model's logits spread wider than those from the text alone.
SPREAD = 1.5
# An only tool is assumed to fall this far short until the project shows otherwise.
LONE_SHORTFALL = 1.5
PRIOR_INSTRUCTIONS = 2
# Beside other tools, one earns the allowance as its fit rises between these.
UNRELATED, RELATED = 0.0, 0.25


class Allowance:
    def __init__(self, logits: Sequence[np.ndarray], plainness: float) -> None:
        """Takes each training instruction's logits from the text alone."""
        self._by_lone = {}
        for lone in (True, False):
            shortfalls = [plainness - row.max() for row in logits if (len(row) == 1) == lone]
            median = np.median(shortfalls + [LONE_SHORTFALL * lone] * PRIOR_INSTRUCTIONS)
            self._by_lone[lone] = SPREAD * max(float(median) - TOLERANCE, 0)

    def __call__(self, fits: np.ndarray) -> np.ndarray:
        """What is added to the logit of each gold tool, given its fit with its best segment."""
        if len(fits) == 1:
            return np.full(1, self._by_lone[True])
        return self._by_lone[False] * np.interp(fits, (UNRELATED, RELATED), (0, 1))
