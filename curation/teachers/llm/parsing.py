"""From the body of a chat completion to the JSON object in it, whichever way the server or model wrapped it."""

import json
import re
from typing import Any, NamedTuple

_THOUGHT = re.compile(r"\s*(?:<think(?:ing)?>)?(.*?)</think(?:ing)?>", re.DOTALL)
_OBJECT = re.compile(r'\{\s*"')
_REFUSAL = re.compile(r"\W*(?:I'm sorry|I am sorry|Sorry|I can(?:'|no)t|I won't|I(?:'m| am) (?:not |un)able)")
_COUNTS = "prompt_tokens", "completion_tokens"
REFUSED = "refused", "The answer was a refusal."


class Invalid(Exception):
    """A reply that is no answer. The message goes back to the teacher, so it never quotes the reply."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Completion(NamedTuple):
    text: str = ""
    reasoning: str = ""
    invalid: Invalid | None = None
    # None where the server does not say.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


def read_completion(body: Any) -> Completion | None:
    """None if the body is no chat completion at all, which is the server's fault and not the model's."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            finish = choice.get("finish_reason")
        case _:
            return None
    if finish in ("error", "abort"):
        return None
    text, reasoning = _text(message.get("content")), _text(message.get("reasoning") or message.get("reasoning_content"))
    if not text.startswith(("{", "```")) and (thought := _THOUGHT.match(text)):
        text, reasoning = text[thought.end() :].strip(), thought[1].strip()
    elif not text and reasoning.startswith("{") and reasoning.endswith("}"):
        # With structured output, some servers file the whole answer under reasoning.
        text, reasoning = reasoning, ""
    invalid = None
    if message.get("refusal") or finish == "content_filter" or (_REFUSAL.match(text) and "{" not in text):
        text, invalid = text or _text(message.get("refusal")), Invalid(*REFUSED)
    elif finish == "length" or text.startswith("<think"):
        invalid = Invalid("truncated", "The answer was cut off. Be brief.")
    elif not text:
        invalid = Invalid("empty", "The answer was empty.")
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    prompt, completion = (n if type(n := usage.get(name)) is int else None for name in _COUNTS)
    return Completion(text, reasoning, invalid, prompt, completion)


def json_object(text: str) -> dict[str, Any]:
    """The last whole object of the text. A broken one is never mended: half a plan would drop good gold."""
    decoder, found, position = json.JSONDecoder(strict=False), None, 0
    while opening := _OBJECT.search(text, position):
        try:
            found, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            if found is None:
                break
            position = opening.end()
    if found is None:
        raise Invalid("malformed", "The answer held no valid JSON object.")
    return found


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    # JSON can carry half of a surrogate pair, which no file or database takes.
    return content.encode(errors="replace").decode().strip() if isinstance(content, str) else ""
