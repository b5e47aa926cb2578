"""One module to a group of commands. Each imports its heavy libraries only when it runs."""
