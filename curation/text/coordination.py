"""Takes a request for several things apart: "albums and artists from Peru" asks for two."""

import re

from curation.text.phrasing import DETERMINER, LEADING_VERB, PREPOSITION, TWO_VERBS, cut, masked

MAX_PARTS = 6

_ADDITION = re.compile(r",? (?:along with|as well as|together with|followed by) | by (?=\w{3,}ing )")
_EXAMPLES = re.compile(r",? (?:including|such as) |, like |: ")
_SEPARATOR = re.compile(r",? (?:and|or) |(?<![\d°]), (?!\d)|, (?=(?:an?|the|some) )|[、，]")
_CONJUNCTION = re.compile(r" (?:and|or) |[、，]")
_PREPOSITION = re.compile(rf" {PREPOSITION} ")
_RANGE = re.compile(r"\bbetween(?: \S+){1,4} and ")


def parts(request: str) -> list[str]:
    """Each thing that the request lists, with the words that they have in common. Empty if it lists nothing."""
    found = [part for piece in cut(request, _ADDITION) for part in _with_examples(piece)]
    found = list(dict.fromkeys(found))
    return found[:MAX_PARTS] if len(found) > 1 else []


def _with_examples(text: str) -> list[str]:
    main, *examples = cut(text, _EXAMPLES) or [text]
    return [*_listed(main), *(item for listing in examples for item in _listed(listing))]


def _listed(text: str) -> list[str]:
    if verbs := TWO_VERBS.match(text):
        return [f"{verb} {text[verbs.end() :]}" for verb in verbs.groups()]
    if not _CONJUNCTION.search(_RANGE.sub("", masked(text))):
        return [text]
    verb = found[0] if (found := LEADING_VERB.match(text)) else ""
    items = cut(text[len(verb) :], _SEPARATOR)
    if len(items) < 2:
        return [text]
    head = tail = ""
    before = list(_PREPOSITION.finditer(masked(items[0])))
    after = _PREPOSITION.search(masked(items[-1]))
    if after and not before:
        items[-1], tail = items[-1][: after.start()], items[-1][after.start() :]
    elif before and not DETERMINER.match(items[1]) and (not after or len(items) > 2):
        head, items[0] = items[0][: before[-1].end()], items[0][before[-1].end() :]
    return [f"{verb}{head}{item.removeprefix('both ')}{tail}" for item in items]
