"""Connects a data directory to its own database, and to no other."""

import contextlib

from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.location import Location, postgres_url, read_location, write_location
from quotad.store.postgres.checkpoints import fetch_checkpoint
from quotad.store.postgres.connection import Connection
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.schema import create_ledger, ledger_in, read_format
from quotad.store.postgres.url import without_secrets


def open_journal(directory: DataDirectory) -> PostgresJournal:
    """For those that work beside the authorities."""
    with contextlib.ExitStack() as on_failure:
        journal = on_failure.enter_context(contextlib.closing(PostgresJournal(connect(directory))))
        fetch_checkpoint(journal.connection, directory)
        journal.find_end()
        journal.format = read_format(journal.connection)
        on_failure.pop_all()
    return journal


def connect(directory: DataDirectory) -> Connection:
    """The directory need not exist, if it is given with a URL."""
    url = postgres_url(directory)
    if not url:
        raise StoreError(f"{directory.path} does not keep its journal in PostgreSQL. Set --data or --store")
    check_not_sqlite(directory)
    connection = Connection(url)
    try:
        connection.open()
        if not check_ledger(connection, directory):
            raise StoreError(f"{connection.place} holds no ledger")
    except StoreError as error:
        connection.close()
        hint = "" if directory.store_url or "password" not in str(error) else ". Give the whole URL with --store"
        raise type(error)(f"{error}{hint}") from None
    return connection


def adopt_ledger(connection: Connection, directory: DataDirectory) -> None:
    """For a daemon: makes the tables if both the database and the directory are new, and notes where they are."""
    if not check_ledger(connection, directory):
        with connection.transaction():
            create_ledger(connection)
    location = Location(ledger_in(connection), without_secrets(connection.url))
    if location != read_location(directory):
        write_location(directory, location)


def check_ledger(connection: Connection, directory: DataDirectory) -> str:
    """The id of the database's ledger. It is "" only if the directory knows of none either."""
    found, noted = ledger_in(connection), read_location(directory)
    if noted and found != noted.ledger:
        raise StoreError(
            f"{connection.place} holds {'another' if found else 'no'} ledger, and {directory.path} belongs to the one "
            f"in {noted.url}. Correct --store, or use an empty data directory"
        )
    return found


def check_not_sqlite(directory: DataDirectory) -> None:
    if directory.journal.exists():
        raise StoreError(
            f"{directory.path} has a journal of its own. Move it into PostgreSQL with `quotad store move`, "
            "or use an empty data directory"
        )
    if not directory.location.exists() and (directory.snapshot.exists() or directory.checkpoint.exists()):
        raise StoreError(f"{directory.path} has a ledger's files, and does not say whose. Use an empty data directory")
