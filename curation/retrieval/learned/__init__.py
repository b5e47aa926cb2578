"""The two models inside a trained retriever. `training.retriever` fits them."""
