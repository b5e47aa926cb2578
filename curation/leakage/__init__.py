"""Finds text that the student could not have known from its prompt."""

# Raise it when a change to the code changes what is flagged.
VERSION = 4
