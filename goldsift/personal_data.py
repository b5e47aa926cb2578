"""Replaces e-mail addresses, phone, card and account numbers and national ids with typed placeholders.

Requests are full of order numbers and product ids, so digits alone are never enough. A number is masked only if it
has a valid checksum in a telling shape, is written as a phone number, or follows a word that names it.
phonenumbers and python-stdnum know the shapes and checksums. They are imported when a text first needs them.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

# Each kind of personal data, with the placeholder that replaces it.
PLACEHOLDERS = {
    "email": "[EMAIL]",
    "phone": "[PHONE]",
    "card": "[CARD_NUMBER]",
    "account": "[ACCOUNT_NUMBER]",
    "national_id": "[NATIONAL_ID]",
}
NOT_LOOKED_FOR = (
    "people's names, postal addresses, dates of birth, user names, IP addresses, licence plates, health and other "
    "details told in words, and numbers that have no checksum, no phone format and no word that names them"
)

# `\w` and `\b` are ASCII in these patterns, so a value is found straight after Chinese text too.
_START = r"(?<![\w/#$€£.+-])"
_END = r"(?![\w/%]|[.,-]\d|-\w)"
# What may stand between a naming word and its number, as in `number is`, `": "` or `号码是`.
_GAP = (
    r"""(?:[\s"'`*\\:=#(：（“‘,，_-]|\.(?= ?\d)|numbers?|num|no\b\.?|nr\b\.?|is|was|are|to|as|at|on|of|me|us|him|her"""
    r"|them|back|new|now|being|should be|would be|it's|ist|lautet|est|es|号码|号|码|是|为|改成|改为){0,12}"
)
_CARD_WORDS = (
    r"(?<!gift.)(?<!sim.)card|visa|amex|american express|\bcc|\bpan|kreditkarte\w*|carte|tarjeta|银行卡|信用卡|卡号"
)
_ACCOUNT_WORDS = (
    r"(?:bank|checking|savings?|current|from|to|source|destination|sender|receiver|recipient)[ _]?account|"
    r"(?:account|acct|a/c)\.?[ _]?(?:number|num|no\b|#)|routing|\baba|sort[ _]?code|iban|kontonummer|"
    r"银行账[号户]|收款账[号户]|账户号"
)
_NATIONAL_ID_WORDS = (
    r"\bssn|social[ _]security|social insurance|national[ _](?:id|identity|identification|insurance)(?: card)?|"
    r"\bnino|passport|driver'?s?[ _]licen[cs]e|driving licen[cs]e|tax(?:payer)?[ _](?:id|identification|file)|"
    r"\bitin|aadhaa?r|\bcpf|\bdni|\bnie|\bbsn|\bnhs|pesel|personnummer|steuer-?id|codice fiscale|"
    r"\bid[ _]card|identity card|身份证|护照|社保号|驾驶证"
)
_PHONE_WORDS = (
    r"phone|\btel\b\.?|mobile|\bcell|\bfax|whatsapp|\bsms|\bdial|"
    r"(?:call|text|reach|ring|contact) (?:me|us|him|her|them)|"
    r"contact[ _](?:number|no\b)|my number|telefon\w*|handy\w*|téléphone|teléfono|电话|手机|联系方式|致电|拨打"
)
# A number after one of these is an id, whatever its checksum says.
_AN_ID = re.compile(
    r"(?:id|ids|order|tracking|track|isbn|ean|upc|gtin|sku|imei|barcode|code|serial|invoice|reference|ref|ticket|"
    r"product|item|part|model|package|parcel|shipment|tweet|timestamp|version|订单|单号|编号)(?! to | at )"
    + _GAP
    + "$",
    re.ASCII | re.IGNORECASE,
)
# These files and hosts only look like e-mail addresses.
_NO_EMAIL = re.compile(r"git@.*|.*@\d+x\.\w+|.*\.(?:png|jpe?g|gif|svg|webp|js|css|json|service)", re.IGNORECASE)


def _digits(value: str) -> int:
    return sum(map(str.isdigit, value))


def _valid(*formats: str) -> Callable[[str], bool]:
    """Whether one of these python-stdnum formats accepts a value."""
    return lambda value: any(import_module(f"stdnum.{name}").is_valid(value) for name in formats)


def _has_luhn_sum(value: str) -> bool:
    return _valid("luhn")(re.sub(r"\D", "", value))


def _is_phone(*regions: str) -> Callable[[str], bool]:
    """With no region, the number must start with its country's code."""

    def accepts(value: str) -> bool:
        import phonenumbers

        try:
            if not regions:
                return phonenumbers.is_possible_number(phonenumbers.parse(value))
            return any(phonenumbers.is_valid_number(phonenumbers.parse(value, region)) for region in regions)
        except phonenumbers.NumberParseException:
            return False

    return accepts


class Rule(NamedTuple):
    kind: str
    pattern: re.Pattern[str]
    accepts: Callable[[str], bool]
    named: bool


def _named(kind: str, words: str, value: str, accepts: Callable[[str], bool]) -> Rule:
    return Rule(kind, re.compile(rf"(?i:(?:{words}){_GAP})(?P<value>{value}){_END}", re.ASCII), accepts, True)


def _shaped(kind: str, value: str, accepts: Callable[[str], bool] = bool) -> Rule:
    return Rule(kind, re.compile(rf"{_START}(?P<value>{value}){_END}", re.ASCII), accepts, False)


_CARD = r"\d{4}(?:[ -]\d{4}){3}(?:[ -]\d{3}(?!\d))?|\d{4}[ -]\d{6}[ -]\d{4,5}"
_IBAN = r"[A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{0,2}\d)?)"
_PHONE = r"\(?\+?\d(?:[ ./-]?\(?\d\)?){5,16}"
# The more telling a rule, the earlier it stands.
_NUMBER_RULES = [
    _named("account", "iban", _IBAN, bool),
    _shaped("account", _IBAN, _valid("iban")),
    _named("card", _CARD_WORDS, _CARD + r"|\d{13,19}", bool),
    _named("account", _ACCOUNT_WORDS, r"[A-Z]{0,4}\d(?:[ -]?\d){5,25}", bool),
    _named(
        "national_id",
        _NATIONAL_ID_WORDS,
        r"[A-Z]{2}(?: \d\d){3} [A-D]|\d{2,4}(?: \d{2,4}){2,3}|[A-Z\d](?:[.-]?[A-Z\d]){5,19}x?",
        lambda value: _digits(value) >= 5,
    ),
    _named("phone", _PHONE_WORDS, r"(?!\d{4}-\d\d-\d\d\b)" + _PHONE, lambda value: 7 <= _digits(value) <= 15),
    _shaped("national_id", r"\d{17}[\dXx]", _valid("cn.ric")),
    _shaped("national_id", r"\d{3}-\d\d-\d{4}", _valid("us.ssn", "us.itin")),
    _shaped("national_id", r"\d{3}\.\d{3}\.\d{3}-\d\d", _valid("br.cpf")),
    _shaped("national_id", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", _valid("it.codicefiscale")),
    _shaped("national_id", r"\d{8}-?[A-Z]|[XYZ]\d{7}[A-Z]", _valid("es.dni", "es.nie")),
    _shaped("national_id", r"\d{6}-\d{7}", _valid("kr.rrn")),
    _shaped("national_id", r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", _valid("fr.nir")),
    _shaped("card", _CARD + r"|(?:4\d|5[1-5]|2[2-7]|6[025])\d{14}|3[47]\d{13}|62\d{17}", _has_luhn_sum),
    _shaped("phone", r"\+\d(?:[ .-]?\(?\d\)?){7,15}", _is_phone()),
    _shaped("phone", r"(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.)\d{4}"),
    _shaped("phone", r"1[3-9]\d[ -]\d{4}[ -]\d{4}|(?<=[一-鿿，：])1[3-9]\d{9}", _is_phone("CN")),
    _shaped(
        "phone",
        r"\(?0\d{1,4}\)?[ -]\d{3,4}[ -]?\d{3,4}|0\d(?:[ .]\d\d){4}",
        _is_phone("GB", "DE", "FR", "AU", "JP", "CN", "IN"),
    ),
]
# A user and password before a URL's host are no address.
_EMAIL = re.compile(
    r"(?:(?<=\\[nrt])|(?<![\w.%+\\-]))(?<!://)\w(?:[\w.%+-]|'(?=\w)){0,63}(?:@|%40)(?:[A-Za-z\d-]{1,63}\.){1,8}[A-Za-z]{2,24}"
    r"(?![\w-]|:\w)",
    re.ASCII,
)
# Every number that is looked for holds this, and most texts do not.
_SOME_DIGITS = re.compile(r"\d(?:[ ./()A-Z-]{0,2}\d){4}", re.ASCII)
# The rules only read this far around such digits.
_REACH = 80
_NAMING_WORDS = {
    "national_id": _NATIONAL_ID_WORDS,
    "account": _ACCOUNT_WORDS,
    "card": _CARD_WORDS,
    "phone": _PHONE_WORDS,
}
_ASKING = re.compile(
    r"(?i)(?:\b(?:your|which|what)\b|[你您]的)[^.?!。？]*[?？]|(?:provide|enter|give|tell|need|send|share|confirm|nennen|lautet|提供)[^.?!。？]*"
)
_ANSWER = re.compile(rf"{_START}\(?[A-Z]{{0,3}}\d(?:[ .)-]{{0,2}}\d){{5,25}}[A-Z]?{_END}", re.ASCII)
# How many distinct numbers of one group of texts are looked for in the others.
_MAX_SHARED = 100

# The start, end and kind of a value in a text.
Span = tuple[int, int, str]


def mask_personal_data(text: str) -> tuple[str, Counter[str]]:
    """The text with placeholders, and how many values of each kind were replaced. Masking twice changes nothing."""
    found = _find(text)
    return _replaced(text, found), Counter(kind for _, _, kind in found)


def mask_together(texts: Sequence[str]) -> tuple[list[str], Counter[str]]:
    """Masks texts that belong together, such as a conversation and its plan. A value that is found in one is
    replaced in all, and so is a number that answers a request for it in the text before. Each value counts once."""
    spans = [_find(text) or _answer(before, text) for before, text in zip(["", *texts], texts, strict=False)]
    kinds = {
        _bare(text[start:end], kind): kind
        for text, found in zip(texts, spans, strict=True)
        for start, end, kind in found
    }
    masked = [_replaced(text, found) for text, found in zip(texts, spans, strict=True)]
    numbers = sorted((value for value, kind in kinds.items() if kind != "email"), key=len, reverse=True)[:_MAX_SHARED]
    for number in numbers:
        spelled = re.compile(rf"(?<![\w.+(])[+(]?{'[ ./()-]{0,2}'.join(number)}{_END}", re.ASCII | re.IGNORECASE)
        masked = [spelled.sub(PLACEHOLDERS[kinds[number]], text) for text in masked]
    return masked, Counter(kinds.values())


def _bare(value: str, kind: str) -> str:
    return value.lower() if kind == "email" else re.sub(r"\W", "", value.lower())


def _replaced(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end, kind in spans:
        pieces += [text[done:start], PLACEHOLDERS[kind]]
        done = end
    return "".join([*pieces, text[done:]])


# Each turn of a conversation repeats the messages before it.
@lru_cache(maxsize=1024)
def _find(text: str) -> list[Span]:
    has_at = "@" in text or "%40" in text
    emails = [(*m.span(), "email") for m in _EMAIL.finditer(text) if not _NO_EMAIL.fullmatch(m[0])] if has_at else []
    return sorted(emails + _numbers(text, {at for start, end, _ in emails for at in range(start, end)}))


def _answer(question: str, text: str) -> list[Span]:
    """The number in a short reply, where the text before ends by asking for one kind of number."""
    if len(text) > 120 or not (number := _ANSWER.search(text)) or _AN_ID.search(text, 0, number.start()):
        return []
    asked = _ASKING.search(question[-200:])
    kinds = [kind for kind, words in _NAMING_WORDS.items() if asked and re.search(words, asked[0], re.I | re.A)]
    return [(*number.span(), kinds[0])] if kinds and _digits(number[0]) >= 6 else []


def _numbers(text: str, taken: set[int]) -> list[Span]:
    stretches: list[list[int]] = []
    for digits in _SOME_DIGITS.finditer(text):
        if not stretches or digits.start() - _REACH > stretches[-1][1]:
            stretches.append([max(0, digits.start() - _REACH), 0])
        stretches[-1][1] = digits.end() + _REACH
    found = []
    for stretch in stretches:
        for rule in _NUMBER_RULES:
            for match in rule.pattern.finditer(text, *stretch):
                start, end = match.span("value")
                is_id = not rule.named and text[start] != "+" and _AN_ID.search(text, max(0, start - 40), start)
                if not is_id and taken.isdisjoint(range(start, end)) and rule.accepts(match["value"]):
                    found.append((start, end, rule.kind))
                    taken.update(range(start, end))
    return found
