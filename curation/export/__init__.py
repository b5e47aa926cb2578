"""Export folders: writing them, and reading them back."""
