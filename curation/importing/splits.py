"""Gives a split to the instructions that lack one. The hash is of the wording, so repeats stay together."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import get_args

from curation.readers.entries import split_name
from curation.text.spelling import wording
from store.records import Split, digest


def splits_by_file(sources: Iterable[str]) -> dict[str, Split]:
    """`train.jsonl` beside `test.jsonl` names the splits. A lone `test.csv` may be anything, and names none."""
    named = {source: split for source in set(sources) if (split := _named_split(source))}
    return named if len(set(named.values())) > 1 else {}


def _named_split(source: str) -> Split | None:
    """From a word of the file's name, or else its folder's whole name."""
    path = PurePosixPath(source)
    for words in (re.findall("[a-z]+", path.stem.lower()), [path.parent.name]):
        found: list[Split] = [split for split in get_args(Split) if split in map(split_name, words)]
        if len(found) == 1:
            return found[0]
    return None


def assign_split(text: str, given: Split | None, has_validation: bool) -> Split:
    if given and (given != "train" or has_validation):
        return given
    percentile = int(digest(wording(text)), 16) % 100
    if given:
        return "validation" if percentile < 5 else "train"
    return "validation" if percentile < 10 else "test" if percentile < 20 else "train"
