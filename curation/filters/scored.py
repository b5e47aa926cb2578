"""Keeps a pair whose probability of being needed reaches the threshold."""

from curation.filters.base import Ruling
from store.records import LOCAL, Evidence

# The score already judges the gold set as a whole.
DECOMPOSITION_DROPS = False
# The default threshold. Evidence is worded, and requests are shared out, for this one.
LIKELY = 0.55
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
    kept = pair.score >= threshold or (pair.undocumented and pair.score >= IGNORANCE)
    reason = pair.explanation
    if kept == (pair.score >= threshold) != (pair.score >= LIKELY):
        reason += f" Its score {'reaches' if kept else 'is below'} the threshold of {threshold:g}."
    if not kept and pair.doubt == "redundant":
        return Ruling(False, "decomposition", reason)
    # The stage is the check that agrees with the verdict.
    return Ruling(kept, "content_word" if kept == bool(pair.shared_words) else "paraphrase", reason)
