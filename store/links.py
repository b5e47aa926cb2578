"""Sign-in links, by the hash of their secret."""

from store.project import Project
from store.records import Record


class Person(Record):
    name: str
    # An owner may do all that the command line can; others only annotate.
    owner: bool = False


def save(project: Project, person: Person, secret_hash: str) -> None:
    with project.write():
        revoke(project, person.name)
        project.append("links", [{**person.model_dump(), "secret_hash": secret_hash}])


def revoke(project: Project, name: str) -> None:
    project.retire("links", "name", [name])


def people(project: Project) -> list[Person]:
    return [Person(**row) for row in project.rows("SELECT name, owner FROM links WHERE live ORDER BY name")]


def holder(project: Project, secret_hash: str) -> Person | None:
    rows = project.rows("SELECT name, owner FROM links WHERE live AND secret_hash = ?", [secret_hash])
    return Person(**rows[0]) if rows else None
