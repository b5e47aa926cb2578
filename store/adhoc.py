"""Users' own read-only queries."""

import duckdb
import polars as pl

from store.errors import GoldsiftError
from store.project import Project

# Polars takes no interval, writes no bytes, and writes a decimal, which a sum also becomes, as a JSON string.
_CASTS = {"hugeint": "BIGINT", "decimal": "DOUBLE", "interval": "VARCHAR", "blob": "VARCHAR"}


def query(project: Project, sql: str) -> pl.DataFrame:
    """Names without a schema are the documented views of `curated`."""
    with project.read() as db:
        try:
            statements = db.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise GoldsiftError("`goldsift sql` is read-only, and runs one SELECT at a time.")
            db.execute("USE goldsift.curated")
            # Selecting again gives columns of one name a name each.
            found = db.sql(sql).select("*")
            return found.select(", ".join(map(_printable, found.columns, (kind.id for kind in found.types)))).pl()
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise GoldsiftError(str(error)) from error


def _printable(name: str, kind: str) -> str:
    column = '"' + name.replace('"', '""') + '"'
    return f"{column}::{_CASTS[kind]} AS {column}" if kind in _CASTS else column
