"""A second look at the gold set, once the text has shown which of its tools are likely to be needed."""

import numpy as np
from scipy.special import expit

from curation.scoring.contest import NO_RIVAL, Features
from curation.scoring.reading import Reading


def rivalry(reading: Reading, logits: np.ndarray) -> Features:
    """Only a rival that is itself needed can make a tool redundant. Rows are tools, and columns their rivals."""
    count = len(logits)
    others = 1 - np.eye(count)
    needed = expit(logits) * others
    ahead = logits - logits[:, None]
    stronger = expit(ahead) * others
    overlap = np.maximum(2 * (reading.served @ reading.served.T) - 1, 0) * others
    fit = reading.fit - reading.discount
    rivals = (np.sqrt(needed)[:, :, None] * fit).max(axis=1)
    lone = count == 1
    return {
        "needed_overlap": (overlap * needed).max(axis=1),
        "stronger_overlap": (overlap * stronger).max(axis=1),
        "overlap_deficit": (overlap * np.tanh(ahead / 3)).sum(axis=1).clip(-2, 2),
        "stronger_rivals": np.minimum(stronger.sum(axis=1), 3),
        "lead_over_needed": (fit - np.maximum(rivals, NO_RIVAL)).max(axis=1),
        # A tool without company is taken to be in good company.
        "others_needed": needed.sum(axis=1) / max(count - 1, 1) + 0.85 * lone,
        "best_other": needed.max(axis=1) + 0.9 * lone,
    }
