"""Words, clauses and vectors."""
