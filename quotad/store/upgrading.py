"""Raises a journal to the newest format. Until then, the quotad that came before can still read it."""

import contextlib
import os
from typing import NamedTuple

from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.formats import FORMATS
from quotad.store.local import LocalJournal
from quotad.store.location import postgres_url
from quotad.store.store import check_directory, lock_directory


class Upgrade(NamedTuple):
    previous_format: int
    format: int


def upgrade_format(directory: DataDirectory) -> Upgrade:
    return Upgrade((_upgrade_postgres if postgres_url(directory) else _upgrade_local)(directory), FORMATS[-1])


def _upgrade_local(directory: DataDirectory) -> int:
    check_directory(directory)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock_directory(directory))
        journal = stack.enter_context(contextlib.closing(LocalJournal(directory)))
        if journal.format != FORMATS[-1]:
            journal.seal()
        return journal.format


def _upgrade_postgres(directory: DataDirectory) -> int:
    from quotad.store.postgres.opening import connect
    from quotad.store.postgres.roster import read_roster
    from quotad.store.postgres.schema import read_format

    with contextlib.closing(connect(directory)) as connection:
        previous = read_format(connection)
        if previous != FORMATS[-1]:
            for member in read_roster(connection):
                if member.is_present and member.newest_format < FORMATS[-1]:
                    raise StoreError(
                        f"{member.name} runs quotad {member.version}, which cannot read format {FORMATS[-1]}. "
                        "Upgrade it or stop it first"
                    )
            connection.run("UPDATE quotad_ledger SET format = $1 WHERE format < $1", FORMATS[-1])
        return previous
