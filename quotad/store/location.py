"""Finds a data directory's journal: beside its other files, or in the PostgreSQL database that it notes."""

import importlib.util

import msgspec

from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError


class Location(msgspec.Struct, frozen=True):
    ledger: str
    """Drawn when the database's tables were made, so that another database is never taken for this one."""
    url: str
    """With no password."""


def read_location(directory: DataDirectory) -> Location | None:
    try:
        return msgspec.json.decode(directory.location.read_bytes(), type=Location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise StoreError(f"{directory.location}: {error}") from error


def write_location(directory: DataDirectory, location: Location) -> None:
    with files.naming(directory.location):
        files.write_whole(directory.location, msgspec.json.encode(location) + b"\n")


def postgres_url(directory: DataDirectory) -> str | None:
    """None if the journal is SQLite's."""
    noted = read_location(directory)
    if url := directory.store_url or (noted.url if noted else None):
        check_driver()
    return url


def check_driver() -> None:
    """Call it before importing anything of quotad.store.postgres."""
    if not importlib.util.find_spec("psycopg"):
        raise StoreError("PostgreSQL needs its driver: pip install 'quotad[postgres]'")
