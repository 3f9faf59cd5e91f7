"""Opens a data directory's journal for reading, whichever database holds it."""

from quotad.store.directory import DataDirectory
from quotad.store.local_reader import LocalReader
from quotad.store.location import postgres_url
from quotad.store.rows import RowReader


def open_reader(directory: DataDirectory) -> RowReader:
    """From PostgreSQL it also brings the directory's copy of the checkpoint up to date."""
    if not postgres_url(directory):
        return LocalReader(directory)
    from quotad.store.postgres.opening import open_journal

    return open_journal(directory)
