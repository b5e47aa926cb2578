"""What the project's own unlabelled pairs say about a tool: the requests that it keeps turning up with."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from curation.scoring.contest import Features, contest
from curation.scoring.reading import Reading
from curation.text.encoder import Vectors
from curation.text.spelling import wording

MAX_USES = 128
NEIGHBOURS = 3
# What a tool is taken to be before its uses are known: this many uses, needed this often.
PRIOR_USES, PRIOR_NEEDED = 2, 0.82
# A pair is compared with the tool's other pairs on these.
COMPARED = ("fit_best", "fit_gain", "cosine_lead", "bm25_best", "name_said")


class Uses(NamedTuple):
    """A row for each instruction that has the tool as gold."""

    wordings: np.ndarray
    needed: np.ndarray
    served: Vectors
    compared: np.ndarray


class Usage:
    def __init__(self, scored: Iterable[tuple[Reading, np.ndarray]], tool_vectors: Vectors) -> None:
        """Takes training instructions, each with the probabilities that its text alone gives."""
        self._tool_vectors = tool_vectors
        self._wordings: dict[str, int] = {}
        rows = defaultdict(list)
        for reading, needed in scored:
            key = self._wordings.setdefault(wording(reading.instruction.instruction), len(self._wordings))
            for tool, *use in zip(reading.gold, needed, reading.served, _compared(reading), strict=True):
                rows[tool].append((key, *use))
        self._uses = {tool: Uses(*map(np.array, zip(*uses[:MAX_USES], strict=True))) for tool, uses in rows.items()}
        self._unused = Uses(np.zeros(0), np.zeros(0), tool_vectors[:0], np.zeros((0, len(COMPARED))))

    def features(self, reading: Reading) -> tuple[Features, np.ndarray]:
        """The features, and each tool's cosine with each segment as the project uses the tool.
        An instruction never vouches for itself, nor do its repeats."""
        key = self._wordings.get(wording(reading.instruction.instruction), -1)
        rows = []
        for tool, documented, own in zip(reading.gold, reading.cosines, _compared(reading), strict=True):
            uses = self._uses.get(tool, self._unused)
            others = uses.wordings != key
            count, weights = np.count_nonzero(others), uses.needed * others
            cosines = uses.served @ reading.vectors.T
            total = weights @ cosines + documented
            centre = weights.astype(np.float32) @ uses.served + self._tool_vectors[tool]
            near = np.sort(np.vstack([(cosines * np.sqrt(weights)[:, None])[others], documented]), axis=0)[-NEIGHBOURS:]
            rows.append(
                (
                    total / np.sqrt(centre @ centre + 1e-9),
                    total / (weights.sum() + 1),
                    near.sum(axis=0) / len(near),
                    count,
                    (weights.sum() + PRIOR_USES * PRIOR_NEEDED) / (count + PRIOR_USES),
                    (count * own - others @ uses.compared) / (count + PRIOR_USES),
                )
            )
        profile, mean, nearest, counts, needed, excess = map(np.array, zip(*rows, strict=True))
        fits = {"profile": profile, "mean_use": mean, "nearest_uses": nearest}
        features = contest({name: fit - reading.discount for name, fit in fits.items()})
        features |= {f"{name}_over_usual": column for name, column in zip(COMPARED, excess.T, strict=True)}
        return features | {"uses": np.log1p(counts), "usually_needed": needed}, profile


def _compared(reading: Reading) -> np.ndarray:
    return np.array([reading.features[name] for name in COMPARED]).T
