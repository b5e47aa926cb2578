"""The teacher behind an OpenAI-compatible endpoint.

`lesson` decides what to ask, `questions` words it, and `memory` answers from stored replies. Only what is missing
reaches `asker`, which takes it through `gate` to `endpoint`.
"""
