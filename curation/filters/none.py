"""Keeps all gold."""

from curation.filters.base import Ruling
from store.records import Evidence

DECOMPOSITION_DROPS = False


def asks_teacher(pair: Evidence, threshold: float) -> bool:
    return False


def rule(pair: Evidence, threshold: float) -> Ruling:
    return Ruling(True, "content_word", "Kept as given: no filter is set.")
