"""Trains and evaluates a student from an export folder."""
