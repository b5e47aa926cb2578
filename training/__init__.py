"""Trains and evaluates a tool selector. Reads an export, never a project."""

import os

# TRL reports each run to the hub unless this is set before the hub's client is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
