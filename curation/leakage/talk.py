"""Finds talk of a given answer that no pattern foresees, by weighing each clause's words and word pairs.

The weights are in `talk_weights.json`; `python -m benchmarks.leaks --fit` fits them again.
"""

import json
import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from curation.leakage.passage import Passage, Span, pieces

WEIGHTS = Path(__file__).with_name("talk_weights.json")

_CLAUSE = re.compile(r"[^\W_](?:[^.!?,;:\n—]|[.,:](?=\S))*")


def clauses(text: Passage) -> Iterator[tuple[Span, dict[str, float]]]:
    """Each clause of three words or more, with its terms at unit length."""
    for clause in _CLAUSE.finditer(text.text):
        if len(words := pieces(clause[0])) > 2:
            terms = dict.fromkeys([*words, *map(" ".join, pairwise(words))])
            yield Span(*clause.span()), dict.fromkeys(terms, 1 / math.sqrt(len(terms)))


class TalkFinder:
    def __init__(self) -> None:
        fitted = json.loads(WEIGHTS.read_bytes())
        self.weights: dict[str, float] = fitted["weights"]
        self.threshold: float = fitted["threshold"]

    def likely(self, text: Passage, instruction: Passage) -> list[Span]:
        """A clause that only repeats the user is no leak, whatever its words."""
        return [
            span
            for span, terms in clauses(text)
            if sum(self.weights.get(term, 0) * value for term, value in terms.items()) > self.threshold
            and not instruction.repeats(text.text[span.start : span.end])
        ]
