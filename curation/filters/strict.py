"""No shared content word drops the pair, and the teacher must confirm each of the rest."""

from curation.filters.base import Ruling, shared_words_reason
from store.records import Evidence

DECOMPOSITION_DROPS = True


def asks_teacher(pair: Evidence, threshold: float) -> bool:
    return bool(pair.shared_words)


def rule(pair: Evidence, threshold: float) -> Ruling:
    if not pair.shared_words:
        return Ruling(False, "content_word", shared_words_reason(pair))
    return Ruling(pair.paraphrase, "paraphrase", f"{shared_words_reason(pair)} {pair.answer}")
