"""What the student sees, says and earns. Curation, export, training and evaluation all use it."""
