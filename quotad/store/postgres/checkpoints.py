"""The checkpoint is kept in the database, so that an empty directory can recover. Each directory has a copy."""

import os
import secrets
from functools import partial
from pathlib import Path

from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.postgres.connection import Connection
from quotad.store.snapshots import read_anchor

PART_BYTES = 1 << 20


def store_checkpoint(connection: Connection, path: Path, replacing: int) -> None:
    """Call it in a transaction. `replacing` is the record that the stored one is at, or 0."""
    claim = "UPDATE quotad_ledger SET checkpoint = $1 WHERE checkpoint = $2"
    if not connection.run(claim, read_anchor(path).sequence, replacing):
        raise StoreError(f"another `quotad archive` has changed {connection.place} meanwhile. Run this again")
    connection.run("DELETE FROM quotad_checkpoint")
    with path.open("rb") as file:
        for part, content in enumerate(iter(partial(file.read, PART_BYTES), b"")):
            connection.run("INSERT INTO quotad_checkpoint VALUES ($1, $2)", part, content)


def fetch_checkpoint(connection: Connection, directory: DataDirectory) -> None:
    """Does nothing if the copy is up to date."""
    path = directory.checkpoint
    with files.naming(path), connection.transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY"):
        [(sequence,)] = connection.run("SELECT checkpoint FROM quotad_ledger")
        if sequence == read_anchor(path).sequence:
            return
        if not sequence:
            path.unlink(missing_ok=True)
            return
        # The daemon, history and a command may all be fetching it.
        with files.partial_beside(path.with_name(f"{path.name}.{secrets.token_hex(4)}")) as fetched:
            with files.writing(files.create(fetched)) as file:
                os.fchown(file.fileno(), directory.lock.stat().st_uid, -1)  # Root may be running an audit.
                part = 0
                while rows := connection.run("SELECT content FROM quotad_checkpoint WHERE part = $1", part):
                    file.write(rows[0][0])
                    part += 1
            files.publish(fetched, path)
