"""The tables, in the first schema of the search path, and what is asked of the server that holds them."""

import secrets

from quotad.store.errors import StoreError
from quotad.store.formats import FORMATS, check_journal_format
from quotad.store.postgres.connection import Connection

_ONE_ROW = "one boolean PRIMARY KEY DEFAULT true CHECK (one)"
_TABLES = f"""
    CREATE TABLE quotad_ledger (
        {_ONE_ROW},
        id text NOT NULL,
        format integer NOT NULL,
        checkpoint bigint NOT NULL DEFAULT 0,
        archived_through bigint NOT NULL DEFAULT 0,
        last_archived_alert bigint NOT NULL DEFAULT 0
    );
    CREATE TABLE quotad_journal (
        last bigint NOT NULL,
        first bigint PRIMARY KEY,
        has_alerts boolean NOT NULL,
        checksum bigint NOT NULL,
        compressed boolean NOT NULL,
        records bytea NOT NULL
    ) WITH (toast_tuple_target = 8160);
    ALTER TABLE quotad_journal ALTER records SET STORAGE EXTERNAL;
    CREATE INDEX quotad_journal_alerts ON quotad_journal (last) WHERE has_alerts;
    CREATE TABLE quotad_checkpoint (part integer PRIMARY KEY, content bytea NOT NULL);
    CREATE TABLE quotad_leader (
        {_ONE_ROW},
        term bigint NOT NULL DEFAULT 0,
        beat bigint NOT NULL DEFAULT 0,
        name text NOT NULL DEFAULT '',
        takeover_ms bigint NOT NULL DEFAULT 0,
        resigned boolean NOT NULL DEFAULT true,
        successor text NOT NULL DEFAULT ''
    );
    INSERT INTO quotad_leader DEFAULT VALUES;
    CREATE UNLOGGED TABLE quotad_authorities (
        name text PRIMARY KEY,
        version text NOT NULL,
        newest_format integer NOT NULL,
        applied bigint NOT NULL,
        seen timestamptz NOT NULL
    );
"""
_CREATION_LOCK = int.from_bytes(b"quotad")
# Any role may see these columns. A logical subscriber has a database, and is no more a replica than a backup is.
_SERVER = """
    SELECT current_setting('fsync') = 'on', current_setting('synchronous_standby_names') <> '', count(*)
    FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)
    WHERE a.datid IS NULL AND r.application_name NOT IN ('pg_basebackup', 'pg_receivewal')
"""


def ledger_in(connection: Connection) -> str:
    """The ledger's id, or "" if the database has none."""
    if connection.run("SELECT to_regclass('quotad_ledger') IS NULL")[0][0]:
        return ""
    rows = connection.run("SELECT id, format FROM quotad_ledger")
    if not rows:
        raise StoreError(f"{connection.place} is damaged: the table quotad_ledger is empty")
    check_journal_format(f"the journal in {connection.place}", rows[0][1])
    return str(rows[0][0])


def read_format(connection: Connection) -> int:
    return int(connection.run("SELECT format FROM quotad_ledger")[0][0])


def create_ledger(connection: Connection, format: int | None = None) -> str:
    """Call it in a transaction. Returns the new ledger's id, or "" if there is a ledger already."""
    connection.run("SELECT FROM pg_advisory_xact_lock($1)", _CREATION_LOCK)
    # From the catalog itself, since this session's cache may not know yet of the one that had the lock.
    taken = "SELECT FROM pg_class WHERE relname = 'quotad_ledger' AND pg_table_is_visible(oid)"
    if connection.run(taken):
        return ""
    connection.run_script(_TABLES)
    id = secrets.token_hex(16)
    connection.run("INSERT INTO quotad_ledger (id, format) VALUES ($1, $2)", id, format or FORMATS[-1])
    return id


def has_only_async_replicas(connection: Connection, accepts_fsync_off: bool) -> bool:
    """Raises StoreError if the server does not even sync its own disk."""
    [(syncs, waits_for_replica, replicas)] = connection.run(_SERVER)
    if not (syncs or accepts_fsync_off):
        raise StoreError(
            f"{connection.place} runs with fsync = off, so a power cut would lose answered calls. "
            "If its commits are durable by other means, give --accept-fsync-off"
        )
    return bool(replicas and not waits_for_replica)
