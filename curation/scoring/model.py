"""The fitted coefficients: those that ship, or a project's own after `goldsift refit`."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError
from scipy.special import expit

from curation.files import write_atomically
from curation.scoring.contest import Features
from store.errors import GoldsiftError


class Logistic(BaseModel):
    """Weights are for standardized features."""

    names: list[str]
    means: list[float]
    scales: list[float]
    weights: list[float]
    bias: float
    # Weights on the encoder's own dimensions, for the tool, the request that it serves and their distance.
    directions: list[float] = []
    centre: list[float] = []


class Model(BaseModel):
    # The encoder for which the directions hold.
    fingerprint: list[float]
    # Whether a tool is needed, from the text alone; this weighs the project's pairs for `needed`.
    first: Logistic
    # The median logit that `first` gives to an instruction's best tool, in the data that it was fitted on.
    plainness: float
    needed: Logistic
    # Whether a tool that is not needed is redundant.
    redundant: Logistic

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise GoldsiftError(f"{path} is damaged. Remove it with `goldsift refit --reset`.") from error

    def without_directions(self) -> Self:
        """For use with another encoder."""
        return self.model_copy(update={"needed": self.needed.model_copy(update={"directions": [], "centre": []})})

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json() + "\n")


class Predictor:
    def __init__(self, model: Logistic) -> None:
        self._names = model.names
        self._weights = np.divide(model.weights, model.scales)
        self._bias = model.bias - self._weights @ model.means
        self._directions, self._centre = np.array(model.directions), np.array(model.centre)

    def __call__(self, features: Features) -> np.ndarray:
        return expit(self.logits(features))

    def logits(self, features: Features) -> np.ndarray:
        logits = self._weights @ np.array([features[name] for name in self._names]) + self._bias
        logits += features.get("allowance", 0)
        if len(self._directions):
            logits += (features["vectors"] - self._centre) @ self._directions
        return logits
