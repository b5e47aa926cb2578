"""Makes a substep's words from what the user said, and judges whether they can stand as one."""

import re
from collections.abc import Sequence

from goldsift.curation.teachers.local.requests import ASSENT, EMPTY_WORDS, HEAD, NEXT_PHRASE, Ask, corrected, is_english
from goldsift.curation.text.clauses import sentences
from goldsift.curation.text.phrasing import pattern
from goldsift.curation.text.spelling import words
from goldsift.curation.text.words import STOP_WORDS, content_words

LONGEST_SUBSTEP = 600
SHORT_QUOTE, LONGEST_QUOTE, MOST_QUOTED_FROM = 220, 450, 4000
_DANGLING = pattern(r" (?:and|or|the|an?|of|to|with|for|that|which|but|like|as|including|following|is|are)$")
_READING = frozenset(
    words(
        """get find search check list display show view look retrieve fetch read identify determine verify review query
        locate estimate calculate compute discover explore browse inspect examine suggest recommend gather see what
        which how when where who is are do does"""
    )
)


def is_readable(text: str) -> bool:
    """False for a text that breaks off, or leaves a quote or a bracket open."""
    if len(text) > LONGEST_SUBSTEP or text.endswith("…"):
        return False
    closed = all(text.count(opening) == text.count(closing) for opening, closing in ("()", "[]", "{}", "“”"))
    return closed and (text.count('"') % 2 == 0 or bool(re.search(r'\d"', text))) and not _DANGLING.search(text)


def only_reads(text: str) -> bool:
    """Whether a request or a capability looks something up, and changes nothing."""
    return not _READING.isdisjoint(words(text.partition(" ")[0])[:1])


def changes_things(capability: str) -> bool:
    return bool(re.match("(?:Cancel|Delete|Remove|Refund|Send|Book|Buy|Place|Update|Transfer|Pay) ", capability))


def is_vague(ask: Ask) -> bool:
    """Whether it is little more than a verb, as "Commit it" and "Run them" are."""
    rest = ask.text.partition(" ")[2]
    # A noun with no article, as in "Upgrade requests", is a name.
    is_empty = EMPTY_WORDS.issuperset(content_words(rest)) and not (
        re.fullmatch(r"\w+s", rest) and rest not in STOP_WORDS
    )
    return ask.form == "command" and is_empty and not re.match("its |their ", rest)


def standing_alone(text: str, before: str) -> str:
    """Puts the thing that the request `before` is about for "its" or "their"."""
    owned, head = re.fullmatch(r"(\w+) (its|their) ((?:[\w-]+ ){0,3}[\w-]+)", text), HEAD.match(before)
    if not (owned and head) or NEXT_PHRASE.search(owned[3]) or re.search(r"\b(?:its|their) ", before):
        return text
    part_of = r"^.*? (?:of|for|about) " if owned[2] == "its" else r"^(?:an?|the) (?:list|selection) of "
    owner = re.sub(part_of, "", before[head.end() :], count=1)
    return f"{owned[1]} the {owned[3]} of {owner}" if len(owner.split()) <= 12 else text


def quotable(text: str) -> list[str]:
    """A short text whole, or else its sentences, without those that say nothing or are too long to quote."""
    said = [corrected(" ".join(each.split())) for each in sentences(text[:MOST_QUOTED_FROM])]
    said = [each for each in said if not ASSENT.issuperset(content_words(each)) and "…" not in each]
    pieces = [together] if len(together := " ".join(said)) <= SHORT_QUOTE else said
    return [piece.rstrip(".!;。") for piece in pieces if piece and len(piece) <= LONGEST_QUOTE and is_readable(piece)]


def whole(instruction: str) -> str:
    """The instruction on one line, without sentences that say nothing."""
    if len(instruction := " ".join(instruction.split())) > 2 * LONGEST_SUBSTEP:
        return f"{instruction[:LONGEST_SUBSTEP]}…"
    said = [text for text in sentences(instruction) if not EMPTY_WORDS.issuperset(content_words(text))]
    return " ".join(" ".join(said or [instruction]).split())


def purpose(requests: Sequence[Ask]) -> str:
    """Words to put behind a step that serves these requests. Empty if they do not read well there."""
    texts = [ask.text for ask in requests]
    if not texts or not all(is_readable(text) and is_english(text) for text in texts):
        return ""
    if all(ask.form == "command" for ask in requests) and all(ask.continues for ask in requests[1:]):
        return ", to " + " and ".join(text[0].lower() + text[1:] for text in texts)
    return f", to answer “{texts[0]}”" if len(texts) == 1 and texts[0].endswith("?") else ""
