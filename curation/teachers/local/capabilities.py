"""Names a step that nobody asked for by what its tool does."""

import re

from goldsift.curation.teachers.local.requests import (
    EMPTY_WORDS,
    LONGEST_SENTENCE,
    NEXT_PHRASE,
    UNSPACED,
    VERBS,
    capitalised,
    end_of,
    is_english,
)
from goldsift.curation.teachers.local.wording import is_readable
from goldsift.curation.text import phrasing
from goldsift.curation.text.clauses import sentences
from goldsift.curation.text.phrasing import pattern
from goldsift.curation.text.spelling import words
from goldsift.curation.text.words import content_words, stem
from goldsift.records import Tool

# Words that name no subject.
_GENERAL = EMPTY_WORDS | {"list", "detail", "result", "results", "current", "contents", "number"}
_ABOUT_THE_TOOL = pattern(
    r"(?:(?:use )?(?:this|the|an?) (?:\w+ )?(?:tool|function|endpoint|api|method|route|service|action) )"
    r"(?:is used |can be used |is designed |allows (?:you|users) |lets you |will |that |which )?(?:to )?"
)
# As in "adds a meeting and invites guests". Without an object, "and reviews" would be a noun.
_FURTHER_VERB = re.compile(
    r"((?:^|(?<= ))(?:and|or|then) |, )(\w+s)\b(?= (?:the|an?|it|its|them|their|all|each|any|(?!as\b)\w+s)\b)"
)
_DETAIL = pattern(
    # A comma inside a list such as "lines, words, and characters" starts no detail.
    r",(?!(?: \w+,)* (?:\w+ )?(?:and|or) )|[;:(，；（]| [-–—] "
    r"| (?<!line )(?:with|by|using|based on|given|including|such as|that|which|according to|via|if|when|so)\b"
    r"| (?:of|for|from|at|in|on|to) "
    r"(?:any|(?:an? |the )?(?:specific|given|specified|particular|current|authenticated))\b"
)


def subject_of(capability: str) -> set[str]:
    """The stems of the first thing that it names: "reservation" for "Get the details of a reservation"."""
    things = (set(content_words(part)) - _GENERAL for part in NEXT_PHRASE.split(f" {capability.partition(' ')[2]}"))
    return set(map(stem, next(filter(None, things), ())))


def capabilities_of(tool: Tool) -> list[str]:
    """What the tool does, as short commands, the most readable first. They leave out how it does it."""
    found = []
    for sentence in sentences(tool.description.rpartition("Tool description: ")[2][:LONGEST_SENTENCE])[:1]:
        text = " ".join(sentence.split()).rstrip(f".!{phrasing.FULL_STOPS}").replace(" an user", " a user")
        text = _as_command(text[end_of(_ABOUT_THE_TOOL, text) :]) if is_english(text) else text
        text = re.sub(r"list of (?=\w+[^s\W] of )", "", text)
        ends = [detail.start() for detail in _DETAIL.finditer(text)] + [len(text)]
        enough = (text[:end] for end in ends if len(text[:end].split()) > 2 or UNSPACED.search(text[4:end]))
        opening = next((each for each in enough if not _GENERAL.issuperset(content_words(each)[1:])), text)
        found.append(opening)
        if preposition := NEXT_PHRASE.search(opening):
            short = opening[: preposition.start()]
            found += [short] if len(short.split()) > 2 and not _GENERAL.issuperset(content_words(short)[1:]) else []
    found.append(_as_command(" ".join(words(re.split(r"[.:]|__", tool.name)[-1]))))
    fit = (text for text in found if is_readable(text) and len(text) <= 100 and not re.search(r"[_`/<*]", text))
    return list(dict.fromkeys(capitalised(text) for text in fit if " " in text or UNSPACED.search(text)))


def _as_command(text: str) -> str:
    """Empty unless the text opens with a verb."""

    def base(word: str) -> str:
        word = word.lower()
        forms = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
        return next((form for form in forms if form in VERBS), "")

    first, _, rest = text.partition(" ")
    verb = base(first)
    if verb and verb != first.lower():
        rest = _FURTHER_VERB.sub(lambda found: found[1] + (base(found[2]) or found[2]), rest)
    return verb and f"{'get' if verb in ('return', 'provide', 'give') else verb} {rest}".strip()
