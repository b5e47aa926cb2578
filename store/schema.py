"""Brings a database up to this version's schema. Migrations are the files of `migrations/`, in name order."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from store.errors import GoldsiftError

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
VIEWS = Path(__file__).parent / "views.sql"


def missing_migrations(db: DuckDBPyConnection) -> list[Path]:
    applied = {name for (name,) in db.execute("SELECT name FROM migrations").fetchall()}
    if applied - {migration.stem for migration in MIGRATIONS}:
        raise GoldsiftError("This project was saved by a newer goldsift. Upgrade goldsift to open it.")
    return [migration for migration in MIGRATIONS if migration.stem not in applied]


def migrate(db: DuckDBPyConnection) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS migrations (name VARCHAR)")
    for migration in missing_migrations(db):
        db.execute(migration.read_text(encoding="utf-8"))
        db.execute("INSERT INTO migrations VALUES (?)", [migration.stem])
    db.execute(VIEWS.read_text(encoding="utf-8"))
