"""Gathers the evidence on each pair: shared words, the matching clause, and a probability."""
