"""Runs a tool selector on instructions, and judges its answers."""
