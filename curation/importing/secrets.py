"""Masks API keys and tokens, which logs and tool documents often hold."""

import re

MASK = "[masked]"

_KNOWN_FORMATS = [
    r"(?:sk|rk|pk)[-_](?=[\w-]*\d)[\w-]{20,}",  # OpenAI, Anthropic, Stripe
    r"(?:gh[pousr]|github_pat|hf|gsk|npm|shpat|r8)_(?=\w*[A-Z\d])\w{20,}",
    r"(?:glpat|xox[abeprs]|xapp|xai|pypi|tvly|pplx)-(?=[\w-]*\d)[\w-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[\w-]{35}|ya29\.[\w-]{20,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",  # JSON Web Token
    r"[0-9a-f]{10}msh[0-9a-f]{15}p[0-9a-f]{6}jsn[0-9a-f]{12}",  # RapidAPI
]
_QUOTE = r"""\\?["'`]?"""
# A value counts as a secret if it mixes letters and digits; "your_api_key" and "required" do not.
_VALUE = r"(?=[\w.~+/-]*\d)(?=[\w.~+/-]*[A-Za-z])[\w.~+/-]{%d,}(?<!\.)=*"
_GIVEN = rf"{_QUOTE}(?:\s?[:=]\s?|\s(?:is\s)?){_QUOTE}"
_SECRET = re.compile(
    "|".join(
        [
            rf"(?<![\w-])(?:{'|'.join(_KNOWN_FORMATS)})",
            r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
            # "token 0x…" is a coin's public address.
            rf"(?i:((?:key|token|secret|bearer|basic|authorization|appid){_GIVEN}))(?!0x){_VALUE % 16}",
            rf"""(?i:((?:password|passwd|pwd){_GIVEN}))(?=[^\s"'`&,;]*\d)[^\s"'`&,;\\]{{6,}}(?<![.)])""",
            r"(://[^\s:/@]+:)[^\s/@]+(?=@)",
            r"(hooks\.slack\.com/services/)[\w/]{20,}",
        ]
    )
)
# Most texts hold nothing like a secret, and this finds that out many times faster.
_SUSPECT = re.compile(r"[\w.~+/-]{16}|[pP][aA][sS][sS]|[pP][wW][dD]|@|PRIVATE KEY")


def mask_secrets(text: str) -> tuple[str, int]:
    """The text, and how many secrets were masked in it."""
    if not _SUSPECT.search(text):
        return text, 0
    masked = _SECRET.sub(lambda match: (match[match.lastindex] if match.lastindex else "") + MASK, text)
    return masked, masked.count(MASK) - text.count(MASK)
