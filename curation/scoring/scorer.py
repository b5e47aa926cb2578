"""Learns a project's habits, and compares instructions with their tools in batches, on several cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from scipy.special import expit

from goldsift.curation.scoring.features import NO_MATCH, Comparison
from goldsift.curation.scoring.matching import Batch, Usage, batches
from goldsift.curation.scoring.texts import Tools, exact
from goldsift.progress import Progress
from goldsift.records import Instruction, digest

# How many instructions show how often a project's gold beats its rivals.
RANKED_SAMPLE = 200
# Each worker holds one batch's comparison with the catalog.
WORKERS = min(os.cpu_count() or 1, 8)

T = TypeVar("T")


class Scorer:
    """Compares instructions with their tools, in the light of the instructions that it is given to learn from."""

    def __init__(self, instructions: Sequence[Instruction], tools: Tools, progress: Progress) -> None:
        self.tools, self.usage = tools, Usage(instructions, tools, progress)
        self._project: dict[str, float] = {}
        self._project = self._wins()

    def compare(self, instructions: Sequence[Instruction]) -> Iterator[tuple[list[int], Comparison]]:
        """Batches of the instructions that have gold, each with their places."""
        for places, batch in self._batches(instructions, [at for at, i in enumerate(instructions) if i.known_gold]):
            yield places, Comparison(batch, self.usage, self._project)

    def map(self, work: Callable[[Comparison], T], instructions: Sequence[Instruction]) -> list[tuple[list[int], T]]:
        """What `work` makes of each batch of `compare`, on several cores."""
        found = self._batches(instructions, [at for at, i in enumerate(instructions) if i.known_gold])
        with ThreadPoolExecutor(WORKERS) as pool:
            return list(pool.map(lambda one: (one[0], work(Comparison(one[1], self.usage, self._project))), found))

    def supposed(self, instructions: Sequence[Instruction]) -> list[Instruction]:
        """Each instruction that has no gold, with the likeliest tool on offer as its gold. The others get none."""
        gold: list[list[str]] = [[] for _ in instructions]
        empty = [at for at, instruction in enumerate(instructions) if not instruction.gold and self.tools.catalog]
        for places, batch in self._batches(instructions, empty):
            found = Comparison(batch, self.usage, self._project)
            merit = np.where(found.real, found.fit.max(axis=2), -np.inf)
            for row in np.flatnonzero(found.real[:, 0]):
                gold[places[row]] = [self.tools.catalog.tools[found.candidates[row, merit[row].argmax()]].id]
        return [i.model_copy(update={"gold": tools}) for i, tools in zip(instructions, gold, strict=True)]

    def _batches(self, instructions: Sequence[Instruction], places: list[int]) -> Iterator[tuple[list[int], Batch]]:
        chosen = [instructions[place] for place in places]
        for rows, batch in batches(chosen, self.usage.read(chosen), self.tools):
            yield [places[row] for row in rows], batch

    def _wins(self) -> dict[str, float]:
        """How often the project's gold tools beat every tool that could have been called instead."""
        keys = sorted(self.usage.requests, key=digest)[:RANKED_SAMPLE]
        best, rest = [0.625] * 4, [0.375] * 4
        for _, found in self.compare([self.usage.requests[key][0] for key in keys]):
            gold, rivals = np.split(found.fit, [found.size], axis=1)
            others = np.maximum(found.batch.best_other(gold, NO_MATCH), rivals.max(axis=1, keepdims=True))
            wins = np.sort(exact(expit((gold - others).max(axis=2) / 0.04)), axis=1)
            best += wins[:, -1].tolist()
            rest += wins[:, :-1].ravel().tolist()
        shares = {"best_wins": best, "rest_wins": rest, "wins": best + rest}
        return {f"project_{name}": sum(wins) / len(wins) for name, wins in shares.items()}
