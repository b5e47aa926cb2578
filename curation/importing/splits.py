"""Gives a split to the instructions that lack one. The hash is of the wording, so repeats stay together."""

from curation.text.spelling import wording
from store.records import Split, digest


def assign_split(text: str, given: Split | None, has_validation: bool) -> Split:
    if given and (given != "train" or has_validation):
        return given
    percentile = int(digest(wording(text)), 16) % 100
    if given:
        return "validation" if percentile < 5 else "train"
    return "validation" if percentile < 10 else "test" if percentile < 20 else "train"
