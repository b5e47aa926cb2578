"""Words as they are written, with no language behind them."""

import re
import unicodedata

WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def words(text: str) -> list[str]:
    """Lower-case words, with `getWeather` and `list_pods` taken apart."""
    return WORD.findall(_HUMP.sub(" ", text).lower())


def wording(text: str) -> str:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return " ".join(WORD.findall(unicodedata.normalize("NFKC", text).casefold())) or text
