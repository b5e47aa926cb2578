"""Fits logistic models to labelled pairs, and measures them on instructions that they did not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from curation.scoring.contest import Features
from curation.scoring.model import Logistic

FOLDS = 5
# Ridge penalties, for standardized features and for the encoder's dimensions.
FEATURE_PENALTY, DIRECTION_PENALTY, BIAS_PENALTY = 25.0, 0.8, 2.0
CALIBRATION_BINS = 10
TITLES = (
    "F1 at finding bad gold",
    "Bad share of the kept gold",
    "Good gold lost",
    "Whole kept set right",
    "Calibration error",
    "Log loss",
)


class Figures(NamedTuple):
    """Shares from 0 to 1. `f1` is at finding bad gold."""

    f1: float
    bad_kept: float
    good_lost: float
    whole_sets: float
    calibration_error: float
    log_loss: float

    def texts(self) -> list[str]:
        return list(map(format, self, (".3f", ".1%", ".1%", ".1%", ".3f", ".3f")))


def stack(rows: Sequence[Features]) -> Features:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def take(features: Features, chosen: np.ndarray) -> Features:
    return {name: column[chosen] for name, column in features.items()}


def with_directions(model: Logistic, features: Features) -> Logistic:
    if model.directions:
        return model
    centre = rounded(features["vectors"].mean(axis=0))
    return model.model_copy(update={"centre": centre, "directions": [0.0] * len(centre)})


def fit(start: Logistic, features: Features, truth: np.ndarray, trust: np.ndarray | float = 1.0) -> Logistic:
    """The penalty pulls towards `start`, so a few labels move a fitted model only a little.
    `trust` weighs each label."""
    columns = (np.array([features[name] for name in start.names]).T - start.means) / start.scales
    vectors = features["vectors"] - start.centre if start.directions else columns[:, :0]
    design = np.column_stack([np.ones(len(truth)), columns, vectors])
    prior = np.array([start.bias, *start.weights, *start.directions])
    sizes = [1, len(start.weights), len(start.directions)]
    penalty = np.repeat([BIAS_PENALTY, FEATURE_PENALTY, DIRECTION_PENALTY], sizes)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, moved = design @ weights + features.get("allowance", 0), weights - prior
        value = (trust * (np.logaddexp(0, logits) - truth * logits)).sum() + penalty @ moved**2 / 2
        return value, (trust * (expit(logits) - truth)) @ design + penalty * moved

    bias, *rest = rounded(minimize(loss, prior, jac=True, method="L-BFGS-B").x)
    return start.model_copy(update={"bias": bias, "weights": rest[: sizes[1]], "directions": rest[sizes[1] :]})


def folds(instructions: np.ndarray, seed: int) -> np.ndarray:
    """Each pair's fold, given the number of its instruction. An instruction's pairs stay together."""
    return np.random.default_rng(seed).permutation(instructions.max() + 1)[instructions] % FOLDS


def measure(scores: np.ndarray, kept: np.ndarray, needed: np.ndarray, instructions: np.ndarray) -> Figures:
    bins = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return Figures(
        f1=float(2 * (~kept & ~needed).sum() / max((~kept).sum() + (~needed).sum(), 1)),
        bad_kept=float((kept & ~needed).sum() / max(kept.sum(), 1)),
        good_lost=float((~kept & needed).sum() / max(needed.sum(), 1)),
        whole_sets=1 - len(np.unique(instructions[kept != needed])) / len(np.unique(instructions)),
        calibration_error=float(np.abs(np.bincount(bins, scores - needed)).sum() / len(scores)),
        log_loss=float(-np.log(np.where(needed, scores, 1 - scores).clip(1e-4)).mean()),
    )


def rounded(values: Sequence[float] | np.ndarray) -> list[float]:
    return [round(float(value), 4) for value in values]
