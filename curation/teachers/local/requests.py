"""Reads the requests of an instruction. Each becomes a command or a question in the user's own words."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from goldsift.curation.text import phrasing
from goldsift.curation.text.clauses import segments, sentences
from goldsift.curation.text.phrasing import ADVERB, HAN, any_of, cut, masked, pattern
from goldsift.curation.text.spelling import words
from goldsift.curation.text.words import STOP_WORDS, content_words

VERBS = frozenset(
    words(
        """access activate add adjust allocate analyse analyze answer append apply archive arrange assess assign
        attach authenticate book browse build bump buy calculate call cancel capture categorize change check choose
        classify clean clear click clone close collect combine comment commit compare compile complete compose
        compress compute conduct configure confirm connect construct control convert copy count craft create crop
        deactivate decode decrypt define delete deploy deposit describe design detect determine develop disable
        discover dispatch display divide download draft draw drop edit email enable encode encrypt engage enroll
        ensure enter establish estimate evaluate examine exchange execute explain explore export extract fetch fill
        filter finalize find fix forecast format forward fund gather generate get give grab handle identify
        implement import include increase inform initialize initiate insert inspect install investigate invite jot
        launch list load locate lock log look lower make manage mark measure mention merge message migrate modify
        monitor move multiply navigate notify obtain open optimize order organize parse pause pay perform pick place
        plan play plot post predict prepare present press print process produce provide publish pull purchase push
        put query raise rank rate read rebook recognize recommend record reduce refresh refund register release
        reload remind remove rename render replace reply report reproduce request reschedule reserve reset resize
        resolve restart restore retrieve return retweet reverse review rotate round run save scan schedule scrape
        search secure select sell send set share ship shorten show sign simulate solve sort specify split start stop
        store submit subscribe subtract suggest sum summarise summarize switch sync take tell test track train
        transcribe transfer transform translate trigger turn tweet unlock update upgrade upload use validate verify
        view visualize withdraw write"""
    )
)
ANY_VERB = any_of(" ".join(sorted(VERBS)))
OBJECT = any_of("a an the my our me us it them this that these those all some any their its his her if whether up")
WH_WORD = any_of("what which how when where who whose why if whether")
_ADDITIVE = any_of(
    "also additionally furthermore moreover finally lastly in_addition besides then next afterwards afterward "
    "after_that meanwhile plus by_the_way at_the_same_time secondly on_top_of_that subsequently following_that"
)
_FILLER = any_of(
    "and but so oh now first firstly specifically hi_there hey_there hi hey hello yes yeah sure okay ok alright great "
    "actually well if_possible if_so just kindly please simply quickly thanks thank_you however perhaps maybe "
    "on_second_thought for_example for_instance"
)
_OPENERS = pattern(rf"(?:(?:{_ADDITIVE}|{_FILLER})(?:[,:!]| -)? +(?!that\b|of\b|to\b|for\b))*")
_I = r"(?:(?:my \w+ and )?i|we|they|he|she|my (?:friend|family|company|team|partner|friends))"
_WOULD = r"(?:['’]d|['’]ll| would| will)"
_ABLE = r"(?:you (?:could|can|would)|(?:i|we) (?:could|can))"
# What a verb follows.
_BEFORE_VERB = pattern(
    rf"(?:(?:can|could|would|will|may) (?:you|i|we)(?! like)(?: be able to| be so kind as to| mind| get you to)?"
    r"|are you able to|(?:is it|would it be) possible (?:for you )?to"
    rf"|is there (?:a|any) way (?:to|{_ABLE})|let['’]s|don['’]t forget to"
    rf"|it{_WOULD} {ADVERB}be (?:\w+ )?\w+ (?:if {_ABLE}|to)"
    rf"|(?:i|we){_WOULD}? {ADVERB}(?:appreciate|love)(?: it)? if {_ABLE}"
    rf"|(?:{_I}{_WOULD}? )?{ADVERB}(?:would {ADVERB})?(?:need|want|wish|like|love|intend)s?(?: for)?(?: you)? to"
    rf"|(?:i|we)(?:['’]m|['’]re| am| are) {ADVERB}(?:looking|trying|hoping|keen|eager|curious|interested) to"
    rf"|(?:i|we)(?:['’]m| am| was| were) wondering if {_ABLE}|go ahead and|proceed to|(?:make|be) sure to"
    rf"|(?:{_I}{_WOULD}? )?{ADVERB}(?:need|require|like|appreciate) (?:your |some )?(?:help|assistance)"
    r"(?: (?:to|in|with)|(?= \w+ing\b))"
    rf"|(?:help|assist)(?: me| us| them| him| her)?(?: out)?(?: (?:in|with|by|to))?|please|kindly),? {ADVERB}"
)
# What the thing that is wanted follows.
_BEFORE_THING = pattern(
    rf"(?:(?:{_I}{_WOULD}? |would )?{ADVERB}(?:need|want|require)s?"
    rf"|(?:{_I}{_WOULD} |would ){ADVERB}(?:like|love|appreciate)"
    rf"|(?:i|we)(?:['’]m|['’]re| am| are) {ADVERB}(?:(?:looking|searching) for|interested in|in need of|curious about"
    r"|wondering)|do you have) "
)
# Verbs that say only "give it to me".
_DELIVERS = pattern(
    r"(?:(?:provide|give|supply|furnish|present|get|fetch|show|tell|inform)(?: (?:me|us|them(?= with)))?(?: with)?"
    r"|let (?:me|us) know|know|learn|find out|retrieve|obtain|gather|receive|have|see)(?: more(?= about))? "
)
_QUESTION = pattern(
    r"(?:what|which|how|when|where|who|why)\b|(?:is|are|was|were|do|does|did|has|have|should) (?!you\b)(?=.*\?$)"
    r"|do you (?:sell|offer|carry|stock|ship|support|accept)\b"
)
_STATEMENT = pattern(
    r"(?:i|we|my|our|the|it|this|these|that|they|he|she|there|here|you|your|an?|as|thanks?|no|not|don['’]t|do not)\b"
)
_FRONTED = pattern(
    r"(?:(?P<scope>for|in|on|at|from|with|using|given|based on|regarding)|after|before|once|since|as|to|if|when|while"
    r"|because|now that|having|upon|considering|following)\b"
)
_COMMAND = rf"{ADVERB}(?:{phrasing.VERB}\b|{ANY_VERB} (?:{OBJECT}|for)\b|know\b|learn\b)"
_ASKING = rf"{ADVERB}(?:{phrasing.WISHING}\b|{phrasing.POLITE}\b|(?:would (?:like|appreciate)|need|want) |{_COMMAND})"
_NEXT_REQUEST = pattern(
    rf"(?:,? (?:and then|and|but|then|so),? (?:specifically, |{_ADDITIVE},? )?|, {_ADDITIVE},? )(?={_ASKING})"
    rf"|, (?={phrasing.WISHING}\b|{phrasing.POLITE}\b|{_COMMAND}.* and {_COMMAND}|(?:what|how|is there)\b.*\?$)"
    rf"|,? and (?:then )?(?={ANY_VERB}[.!]?$)|, (?:and )?then (?={ANY_VERB}\b|(?:i|we)\b)"
    rf"|,? and (?=(?-i:{ANY_VERB} [A-Z])|{ANY_VERB} \S+ to (?:it|them)\b)|, and (?={WH_WORD}\b.*\?$)"
)
# Why the user asks is no part of what is asked for.
_PURPOSE = pattern(
    r",? (?:so that|so (?:i|we|they)|in order to|because|as (?:i|we)\b|that (?:i|we) (?:can|could) use)\b"
    r"|, (?:i|we|it['’]s|would you|will you)\b|—"
    r"|,? (?<!how )(?<!easy )(?<!ready )(?<!want )(?<!need )(?<!able )(?<!way )(?<!ways )(?<!like )(?<!api )"
    r"(?<!model )(?<!tool )(?<!what )(?<!where )(?<!options )to "
    + any_of(
        "ensure make keep help share add include incorporate entertain plan enhance stay inspire lighten impress "
        "surprise engage showcase understand avoid improve promote accompany spice bring boost motivate enjoy"
    )
    + r"\b"
)
_SIGN_OFF = pattern(
    r"(?:,? (?:for (?:me|us)|as well|too|please|thanks?(?: you)?|if possible|shall we)\b)*[\s.?!,;:]*$",
)
# A request that only says more about the one before it.
_FOLLOWS = pattern(
    r"(?:include|ensure|make sure|sort|limit|filter|"
    r"use(?!.* to \w+ )|set the|round|specify|exclude|order|format|keep|return|consider"
    r"|mention|focus|only|display|list)\b|.*\b(?:them|their|its|it|these|those|each|they|this|that one)\b"
)
EMPTY_WORDS = phrasing.EMPTY_WORDS | set(
    words("proceed go ahead confirm do done sure yes okay kindly happen sort handle thing something us one")
)
# "Can you fetch this information using Foo?" only says how to meet the request before it.
_ONLY_MEANS = pattern(
    r"\w+ (?:(?:this|that|these|it)(?: \w+)?|the (?:data|information)) ((?:using|via|through|from) .*)"
)
_ONLY_TOOL = pattern(r"^use ((?:\S+ ){1,6}(?:api|tool|service))(?: for (?:this|that|it)(?: \w+)?)?$")
_WOULD_BE_GOOD = pattern(
    r"((?:an?|some|any|\w+ing) .+?) would (?:also )?be (?:an? |greatly |really |much )?\w+(?: addition.*)?[.!]?"
)
# It says how the results of the request before it are to look, and is never a tool's own.
_SHAPES_RESULTS = pattern(r"(?:include|sort|limit|exclude) (?:their|its|them)\b")
# "Snag me two tickets" is a command, whatever its verb.
_UNKNOWN_VERB = pattern(r"[a-z]{3,}(?<!ing)(?<!ly)(?<!ed)(?<![^s]s) (?:me|us|the|an?|my|our|all|every) ")
_NOT_VERBS = STOP_WORDS | set(
    words("today tomorrow tonight yesterday given despite within without inside like near via per imagine suppose note")
)
_CHEER = pattern(r"let['’]s [^\d'\"]*!$|(?:(?:could|can|would) you )?be an? \w+$")
_HAN_OPENERS = re.compile(
    r"^(?:(?:好的|是的|当然|可以|谢谢|那?太好了|你好|您好|嗨|并且?|同时|然后|另外|此外|接着|最后|还有)[，,！!]? ?)+"
)
_HAN_LEAD_IN = re.compile(
    r"[你您]?(?:现在|还|也)?(?:能(?:不能|否|够)?|可以)(?:也|再)?(?:[帮给为]我们?|帮忙)?(?=.*[吗？?]$)"
)
_HAN_VERB = re.compile(
    r"(?!.{1,6}[为是]\W)(?:再|也|还|先)?(?:查|搜|找|获取|计算|分析|生成|创建|发送|预[订定测约]|订|取消|删除|添加|更新|修改|设置|翻译|推荐|检[查测]|比较"
    r"|评估|制定|提供|告诉|转换|安排|打开|关闭|播放|列出|显示|进行|把|将)"
)
_HAN_QUESTION = re.compile(r"多少|什么|哪|怎|如何|是否|[吗呢？?]$")
# An instruction is read this far, and a longer sentence is not taken apart.
MOST_SENTENCES, LONGEST_SENTENCE = 60, 1500
ASSENT = EMPTY_WORDS | set(words("everything looks good correct perfect right fine course changes 好的 是的 可以 谢谢"))
# "Cancel order 5 - no wait, refund it instead" asks only for the refund.
_CORRECTION = pattern(r"[ ,.–—-]{1,4}(?:no,? wait|wait,? no|scratch that|actually,? no)\b[ ,.!–—-]*")
UNSPACED = re.compile(f"[{HAN}]")
HEAD = pattern(rf"{ANY_VERB}(?: and {ANY_VERB})?(?: (?:for|up|out))? (?!(?:out )?{WH_WORD}\b)")
NEXT_PHRASE = re.compile(rf" {phrasing.PREPOSITION} | (?:who|which|where|including|such as|like) ")


class Ask(NamedTuple):
    """One request of an instruction."""

    text: str
    # A command can be taken apart and can follow "to". `other` is a question, or a request in another language.
    form: Literal["command", "other", "unread"] = "other"
    # A wish that a later sentence may spell out, as in "I need ideas for dinner. Find a soup recipe."
    is_wish: bool = False
    follows: bool = False
    # It opens with a word such as "also", so it is no rewording of the request before it.
    adds: bool = False
    # It stands in one sentence with the request before it.
    continues: bool = False


def is_english(text: str) -> bool:
    found = words(text)
    letters = "".join(found)
    if len(letters.encode("ascii", "ignore")) < len(letters) - len(letters) / 5:
        return False
    # These are also words of other languages.
    telling = set(found) - {"a", "an", "in", "am", "was", "so", "me", "no", "do", "as", "on", "will", "is", "of", "y"}
    return bool(telling & STOP_WORDS - {"d", "m", "o", "s", "t", "ma", "re"} or VERBS.intersection(found[:1]))


def asks(instruction: str) -> list[Ask]:
    """The requests in order, without those that name nothing, such as "Can you help?" and "Yes, go ahead"."""
    unquoted = re.sub(r'^["“]([^"]+)["”]$', r"\1", instruction.strip())
    said = [" ".join(text.split()) for text in sentences(unquoted)]
    read = [text for text in said[:MOST_SENTENCES] if len(text) <= LONGEST_SENTENCE]
    if is_english(text := " ".join(read)):
        requests = _english_asks(read)
    elif UNSPACED.search(text) and not re.search("[\u3040-\u30ff]", text):
        requests = [ask for sentence in read for ask in _chinese_asks(sentence)]
    else:
        found = (segment for segment in segments("\n".join(read)) if segment.whole and segment.role != "context")
        requests = [
            Ask(segment.text, follows=True) for segment in found if " " in segment.text or not segment.text.isascii()
        ]
    requests = [ask for ask in requests if ask.form == "command" or not ASSENT.issuperset(content_words(ask.text))]
    # What was not read may ask for more. No substep can cover it, so the plan is not trained on.
    unread = said[MOST_SENTENCES:] or [text for text in said if len(text) > LONGEST_SENTENCE]
    return [*requests, *(Ask(f"{text[:40]}…", "unread", adds=True) for text in unread[:1])]


def _english_asks(said: list[str]) -> list[Ask]:
    requests: list[Ask] = []
    for ask in (ask for text in said for ask in _sentence_asks(text)):
        means = _ONLY_MEANS.match(_ONLY_TOOL.sub(r"Do it using \1", ask.text))
        if requests and means and requests[-1].form == "command":
            requests[-1] = requests[-1]._replace(text=f"{requests[-1].text} {means[1]}", is_wish=False)
        elif requests and _SHAPES_RESULTS.match(ask.text):
            requests[-1] = requests[-1]._replace(text=joined([requests[-1].text, ask.text]), form="other")
        elif all(ask.text != other.text for other in requests):
            requests.append(ask)
    return requests


def _chinese_asks(sentence: str) -> Iterator[Ask]:
    """A clause asks for something if it says so, opens with a verb or is a question. The others give details."""
    for piece in cut(sentence, phrasing.NEXT_CLAUSE):
        clause = _HAN_OPENERS.sub("", piece)
        length = end_of(_HAN_LEAD_IN, clause) or end_of(phrasing.LEAD_IN, clause)
        text = re.sub("^[你您]", "", clause[length:]).rstrip(f".!?;:：{phrasing.FULL_STOPS}")
        # The 吗 of "能帮我…吗" goes with the words that were taken off.
        text = text.removesuffix("吗").removesuffix("好") if length and text.endswith("吗") else text
        if (length or _HAN_VERB.match(text) or _HAN_QUESTION.search(piece)) and len(text.replace("一下", "")) > 3:
            yield Ask(text, follows=True)


def _sentence_asks(sentence: str) -> Iterator[Ask]:
    sentence = corrected(sentence)
    sentence = re.sub(r"^(?:[-*•]|\d+[.)]) +|^[\W\d]+ (?=[A-Z])", "", sentence)
    adds = bool(re.match(rf"(?i)(?:and |oh, )?{_ADDITIVE}\b|(?:\S+ ){{1,4}}also\b", sentence))
    sentence, scope = _without_fronted(sentence[end_of(_OPENERS, sentence) :])
    is_asked = sentence.endswith("?") or bool(re.match(r"(?i)(?:how many|how much|where is|what is) .*\w$", sentence))
    clauses = _clauses(sentence)
    for place, clause in enumerate(clauses):
        if ask := _ask(clause, scope if len(clauses) == 1 else "", is_asked=is_asked):
            yield ask._replace(
                adds=adds or place > 0, continues=place > 0, follows=ask.follows and (place > 0 or not adds)
            )


def corrected(sentence: str) -> str:
    """After a change of mind, what was said last, with the thing that was named first for its "it"."""
    if not (correction := _CORRECTION.search(masked(sentence))):
        return sentence
    thing, after = _bare(sentence[: correction.start()])[0].partition(" ")[2], sentence[correction.end() :]
    after = re.sub(r" instead\b", "", after)
    return re.sub(r"\bit\b", lambda _: thing, after, count=1) if thing else after


def _without_fronted(sentence: str) -> tuple[str, str]:
    """ "For Oslo, find hotels" is "find hotels" and "for Oslo". A reason or a condition is left out."""
    if fronted := _FRONTED.match(sentence):
        for comma in re.finditer(", ", masked(sentence)):
            rest = sentence[comma.end() :]
            rest = rest[end_of(_OPENERS, rest) :]
            if re.match(rf"(?i){_ASKING}|{ANY_VERB}\b|{WH_WORD}\b", rest) and not _QUESTION.match(sentence):
                scope = sentence[0].lower() + sentence[1 : comma.start()]
                return rest, scope if fronted["scope"] and len(scope.split()) <= 14 else ""
    return sentence, ""


def _clauses(sentence: str) -> list[str]:
    found: list[str] = []
    start = None
    for begin, end in phrasing.spans(sentence, _NEXT_REQUEST):
        start = begin if start is None else start
        text = sentence[start:end]
        # "Check and cancel my order", "my wife and I need" and "an app that can scan and translate text" stay whole.
        unfinished = " " not in _bare(text)[0] or re.search(rf"(?i)^my \w+$|\b(?:can|to) {ANY_VERB}$", text)
        inside = re.search(r"(?i)\b(?:that|which|who|where (?:i|we)) (?:can|could|will)\b|\bhow to\b", _bare(text)[0])
        joins_verb = re.match(rf"(?i) and {ANY_VERB}\b", sentence[end:])
        if end < len(sentence) and ((unfinished and sentence[end:].startswith(" and")) or (inside and joins_verb)):
            continue
        found.append(text)
        start = None
    return found


def _bare(clause: str) -> tuple[str, str]:
    """The clause without its polite opening, and whether that called for a `verb` or a `thing`."""
    text, expected = clause[end_of(_OPENERS, clause) :], "verb" if re.match("(?i)please|kindly", clause) else ""
    while length := end_of(_BEFORE_VERB, text):
        expected = "thing" if re.search(r"(?i)\b(?:with|in) $", text[:length]) else "verb"
        text = text[length:]
    if length := end_of(_BEFORE_THING, text):
        text, expected = text[length:], "thing"
    return text, expected


def _ask(clause: str, scope: str, is_asked: bool) -> Ask | None:
    if _CHEER.match(clause):
        return None
    if wished := _WOULD_BE_GOOD.fullmatch(clause):
        clause = f"I need {wished[1][0].lower()}{wished[1][1:]}"
    text, expected = _bare(clause)
    if (purpose := _PURPOSE.search(masked(text))) and _may_end_at(text, purpose.start()):
        text = text[: purpose.start()]
    text = text[:-60] + _SIGN_OFF.sub("", text[-60:], count=1)
    first, _, rest = text.partition(" ")
    if EMPTY_WORDS.issuperset(content_words(text)) and not re.search(r"\b(?:its|their) ", text):
        return None
    if not expected and _QUESTION.match(clause[end_of(_OPENERS, clause) :]):
        return Ask(capitalised(f"{text} {scope}".strip()) + "?") if is_asked else None
    if verb := expected and _base_of_gerund(first.lower()):
        text = f"{verb} {rest}"
        # "…in finding hotels and booking one"
        text = re.sub(r"(?<= and )\w+ing\b", lambda found: _base_of_gerund(found[0]) or found[0], text)
    elif expected == "thing" or (expected and _STATEMENT.match(text)):
        # "I would like the book to be about crime" gives a detail.
        if re.match(r"(?i)(?:it|them|(?:the|my|our)(?: \w+){1,2}) to (?:be|have)\b", text):
            return None
        if first.endswith("ing") and re.match(rf"{OBJECT}\b", rest):
            return None
        needs_help = first.endswith("ing") or re.match("(?i)(?:my|our) ", text)
        text = f"get help with {text}" if needs_help and re.search("(?i)help|assist", clause) else f"get {text}"
    elif not (expected or _opens_with_verb(text)):
        return None
    text = re.sub(r"(?i)^(?:surprise|impress|treat) (?:my |our )?(?:\w+ ){1,2}with ", "get ", text)
    text = re.sub(r"(?i)^(find|fetch|recommend|suggest) (?:me|us) ", r"\1 ", text)
    if delivers := _DELIVERS.match(text):
        rest = text[delivers.end() :]
        if not re.match(r"(?:it|them|him|her|rid|back|to|in|on|of|up|out|a look|an? (?:\w+ )?time)\b", rest):
            text = f"find out {rest}" if re.match(rf"(?i)(?:{WH_WORD}|about)\b", rest) else f"get {rest}"
    text = capitalised(f"{text} {scope}".strip())
    is_wish = bool(phrasing.WISH.match(clause) or re.match(r"(?:Plan|Organize) ", text))
    return Ask(text, "command", is_wish, bool(_FOLLOWS.match(masked(text))))


def _opens_with_verb(text: str) -> bool:
    first = text.partition(" ")[0].lower()
    return bool(first in VERBS or _DELIVERS.match(text) or (first not in _NOT_VERBS and _UNKNOWN_VERB.match(text)))


def _may_end_at(text: str, end: int) -> bool:
    """A purpose stays if it is all there is, or goes on to list more, as in "a joke to share and a quote"."""
    more = re.search(r", | and (?:an?|the|some) | along with | as well as ", masked(text)[end + 1 :])
    return len(content_words(text[:end])) > 1 and not more


def _base_of_gerund(word: str) -> str:
    root = word.removesuffix("ing")
    known = VERBS | {"know", "learn", "receive", "see"}
    return next((verb for verb in (root, f"{root}e", root[:-1]) if root != word and verb in known), "")


def joined(texts: Sequence[str]) -> str:
    if any(map(UNSPACED.search, texts)):
        return "，".join(texts)
    return " ".join([*(text if text.endswith("?") else f"{text}." for text in texts[:-1]), texts[-1]])


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def end_of(opening: re.Pattern[str], text: str) -> int:
    return found.end() if (found := opening.match(text)) else 0
