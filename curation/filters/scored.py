"""Keeps a pair whose probability of being needed reaches the threshold."""

from curation.filters.base import Ruling
from store.records import LOCAL, Evidence

# The score already judges the gold set as a whole.
DECOMPOSITION_DROPS = False
# Scores this near the threshold are worth an LLM's opinion.
UNCERTAIN = 0.3
# The least score of a tool that the machine cannot judge.
IGNORANCE = 0.6


def asks_teacher(pair: Evidence, threshold: float) -> bool:
    return pair.undocumented or abs(pair.score - threshold) < UNCERTAIN


def rule(pair: Evidence, threshold: float) -> Ruling:
    if pair.judge != LOCAL:
        redundant = not pair.paraphrase and pair.doubt == "redundant"
        return Ruling(pair.paraphrase, "decomposition" if redundant else "paraphrase", pair.answer)
    # However high the threshold, missing documentation alone drops nothing.
    if pair.score >= threshold or (pair.undocumented and pair.score >= IGNORANCE):
        return Ruling(True, "content_word" if pair.shared_words else "paraphrase", pair.explanation)
    if pair.doubt == "redundant":
        return Ruling(False, "decomposition", pair.explanation)
    return Ruling(False, "paraphrase" if pair.shared_words else "content_word", pair.explanation)
