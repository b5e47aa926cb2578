"""A shared content word keeps the pair outright, and the teacher may rescue the rest."""

from curation.filters.base import Ruling, shared_words_reason
from store.records import Evidence

DECOMPOSITION_DROPS = True


def asks_teacher(pair: Evidence, threshold: float) -> bool:
    return not pair.shared_words


def rule(pair: Evidence, threshold: float) -> Ruling:
    if pair.shared_words:
        return Ruling(True, "content_word", shared_words_reason(pair))
    return Ruling(pair.paraphrase, "paraphrase", f"{shared_words_reason(pair)} {pair.answer}")
