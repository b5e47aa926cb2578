"""From what the readers found to records in a project."""
