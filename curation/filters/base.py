"""A filter is a module that rules on a pair from its evidence alone, so trying another one costs nothing."""

from typing import NamedTuple, Protocol

from store.records import Evidence, Stage


class Ruling(NamedTuple):
    kept: bool
    stage: Stage
    reason: str


class Filter(Protocol):
    # Whether the decomposition may drop a tool that this filter kept.
    DECOMPOSITION_DROPS: bool

    def asks_teacher(self, pair: Evidence, threshold: float) -> bool:
        """Whether an LLM teacher's paraphrase verdict is worth a call."""

    def rule(self, pair: Evidence, threshold: float) -> Ruling: ...


def shared_words_reason(pair: Evidence) -> str:
    if not pair.shared_words:
        return "The instruction and the documentation share no content word."
    return f"The instruction and the documentation share: {', '.join(pair.shared_words)}."
