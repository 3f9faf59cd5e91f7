"""Finds a data directory's journal: beside its other files, or in the PostgreSQL database that it notes."""

import importlib.util

import msgspec

from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.rows import RowReader
from quotad.store.sqlite_reader import SqliteReader


class Whereabouts(msgspec.Struct, frozen=True):
    ledger: str
    """Drawn when the database's tables were made, so that another database is never taken for this one."""
    url: str
    """With no password."""


def read_whereabouts(directory: DataDirectory) -> Whereabouts | None:
    try:
        return msgspec.json.decode(directory.whereabouts.read_bytes(), type=Whereabouts)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise StoreError(f"{directory.whereabouts}: {error}") from error


def write_whereabouts(directory: DataDirectory, whereabouts: Whereabouts) -> None:
    with files.naming(directory.whereabouts):
        files.write_whole(directory.whereabouts, msgspec.json.encode(whereabouts) + b"\n")


def postgres_url(directory: DataDirectory) -> str | None:
    """None if the journal is SQLite's."""
    noted = read_whereabouts(directory)
    if url := directory.store_url or (noted.url if noted else None):
        check_driver()
    return url


def check_driver() -> None:
    """Call it before importing anything of quotad.store.postgres."""
    if not importlib.util.find_spec("psycopg"):
        raise StoreError("PostgreSQL needs its driver: pip install 'quotad[postgres]'")


def open_reader(directory: DataDirectory) -> RowReader:
    """From PostgreSQL it also brings the directory's copy of the checkpoint up to date."""
    if not postgres_url(directory):
        return SqliteReader(directory.journal)
    from quotad.store.postgres.opening import open_journal

    return open_journal(directory)
