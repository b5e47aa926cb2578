"""One module to a page. Each has a `show()`."""
