"""Sends recorded requests through bespokelabs-curator. `teacher_speed` runs it in an environment of its own."""

import json
import sys
from pathlib import Path

import litellm.litellm_core_utils.default_encoding  # noqa: F401 (points tiktoken at a bundled file, not a download)
from bespokelabs import curator


class Replay(curator.LLM):
    def prompt(self, row):
        return json.loads(row["messages"])

    def parse(self, row, response):
        return {"answer": json.dumps(json.loads(response))}


if __name__ == "__main__":
    file, url, model, in_flight = sys.argv[1:]
    limits = {
        "max_concurrent_requests": int(in_flight),
        "max_requests_per_minute": 10**6,
        "max_tokens_per_minute": 10**10,
    }
    replay = Replay(model_name=model, backend="openai", backend_params={"base_url": url, "api_key": "none", **limits})
    for stage in json.loads(Path(file).read_text()):
        replay([{"messages": json.dumps(messages)} for messages in stage])
