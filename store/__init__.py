"""Records, schema and queries. The only package that talks to DuckDB."""
