"""Annotators' names and their secret links."""

import hashlib
import secrets

from store import links
from store.errors import GoldsiftError
from store.links import Person
from store.project import Project

LONGEST_NAME = 40


def checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise GoldsiftError(f"An annotator's name needs 1 to {LONGEST_NAME} printable characters.")
    return name


def invite(project: Project, name: str, address: str, owner: bool = False) -> str:
    """A new link to the workbench at `address`. It replaces any that the person had, and cannot be shown again."""
    secret = secrets.token_urlsafe(24)
    links.save(project, Person(name=checked_name(name), owner=owner), _hashed(secret))
    return f"{address.rstrip('/')}/?key={secret}"


def revoke(project: Project, name: str) -> None:
    if name not in {person.name for person in links.people(project)}:
        raise GoldsiftError(f"{name} has no link.")
    links.revoke(project, name)


def sign_in(project: Project, secret: str) -> Person | None:
    return links.holder(project, _hashed(secret))


def _hashed(secret: str) -> str:
    # 192 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
