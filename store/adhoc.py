"""Users' own read-only queries."""

import duckdb
import polars as pl

from store.errors import GoldsiftError
from store.project import Project


def query(project: Project, sql: str) -> pl.DataFrame:
    """Names without a schema are the documented views of `curated`."""
    with project.read() as db:
        try:
            statements = db.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise GoldsiftError("`goldsift sql` is read-only, and runs one SELECT at a time.")
            db.execute("USE goldsift.curated")
            return db.sql(sql).pl()
        except duckdb.Error as error:
            raise GoldsiftError(str(error)) from error
