"""Teachers judge paraphrases and write trajectories."""
