"""The journal's rows. An append is one statement, which inserts a row only if the last is the one its writer knows.

Two writers that know the same last row collide on the key, so exactly one of them goes on. No lock outlives the
statement, so a writer that is paused holds up nobody.
"""

from collections.abc import Sequence

from quotad.ledger.records.block import Block
from quotad.store.errors import Superseded
from quotad.store.journal import Horizon
from quotad.store.postgres.connection import Connection, Parameter
from quotad.store.rows import RowReader, Rows, new_compressor, row_of
from quotad.store.snapshots import Anchor

ROWS_PER_READ = 256
TRIM_ROWS = 2000

_SELECT = "SELECT last, first, has_alerts, checksum, compressed, records FROM quotad_journal"
_END = "SELECT last, checksum FROM quotad_journal ORDER BY first DESC LIMIT 1"
ENDS_AS_KNOWN = f"coalesce((SELECT last = $1 AND checksum = $2 FROM ({_END}) AS found), $1::bigint = 0)"
"""A condition on a statement's first two parameters, which are an Anchor."""
INSERT = "INSERT INTO quotad_journal SELECT $3::bigint, $4::bigint, $5::boolean, $6::bigint, $7::boolean, $8::bytea"
_APPEND = f"{INSERT} WHERE {ENDS_AS_KNOWN}"


class PostgresJournal(RowReader):
    def __init__(self, connection: Connection) -> None:
        """It takes the journal for empty until `find_end` or `advance_to`."""
        self.connection, self.place = connection, f"the journal in {connection.place}"
        self.end = Anchor(0, 0)
        self.last = self.synced = 0
        self._compressor = new_compressor()
        self._trimmed_to = 0

    def read_end(self) -> Anchor:
        return Anchor(*(self.connection.run(_END) or [(0, 0)])[0])

    def find_end(self) -> None:
        self.advance_to(self.read_end())

    def advance_to(self, end: Anchor) -> None:
        """Says which row the next append must follow."""
        self.end, self.last, self.synced = end, end.sequence, end.sequence

    def append(self, block: Block) -> None:
        self.append_by(_APPEND, block)

    def append_by(self, statement: str, block: Block, *more: Parameter) -> None:
        """`statement` holds INSERT and ENDS_AS_KNOWN. Raises Superseded if it inserts nothing."""
        if block.first != self.last + 1:
            raise Superseded(f"cannot write records {block.first} to {block.last}: it ends at record {self.last}")
        row = row_of(block, self._compressor)
        if not self.connection.run(statement, *self.end, *row, *more):
            raise Superseded(f"{self.place} no longer ends at record {self.last}")
        self.advance_to(Anchor(block.last, row[3]))

    def trim(self, through: int, keep: Sequence[int]) -> bool:
        """Any connection may trim, beside the one that appends."""
        run = self.connection.run
        if through > self.horizon().through:
            run(
                "UPDATE quotad_ledger SET archived_through = $1, last_archived_alert = $2 WHERE archived_through < $1",
                *self.horizon_at(through),
            )
            self._trimmed_to = 0
        [(end,)] = run(
            """SELECT max(first) FROM (SELECT first FROM quotad_journal
            WHERE first > $1 AND first < $2 AND last < $2 ORDER BY first LIMIT $3) AS slice""",
            self._trimmed_to,
            through,
            TRIM_ROWS,
        )
        if end is None:
            return False
        run(
            """DELETE FROM quotad_journal WHERE first > $1 AND first <= $2
            AND NOT EXISTS (SELECT FROM unnest($3::bigint[]) AS kept WHERE kept BETWEEN first AND last)""",
            self._trimmed_to,
            end,
            f"{{{','.join(map(str, keep))}}}",
        )
        self._trimmed_to = end
        return True

    def reusable_bytes(self) -> int:
        """None of it is on the daemon's disk."""
        return 0

    def horizon(self) -> Horizon:
        return Horizon(*self.connection.run("SELECT archived_through, last_archived_alert FROM quotad_ledger")[0])

    def close(self) -> None:
        self.connection.close()

    def _rows_after(self, after: int) -> Rows:
        return self.connection.run(f"{_SELECT} WHERE first > $1 ORDER BY first LIMIT $2", after, ROWS_PER_READ)

    def _alert_rows(self, after: int, limit: int) -> Rows:
        return self.connection.run(f"{_SELECT} WHERE has_alerts AND last > $1 ORDER BY last LIMIT $2", after, limit)

    def _rows_at(self, sequence: int) -> Rows:
        return self.connection.run(f"{_SELECT} WHERE first <= $1 ORDER BY first DESC LIMIT 1", sequence)

    def _last_alert(self, through: int) -> int:
        query = "SELECT coalesce(max(last), 0) FROM quotad_journal WHERE has_alerts AND last <= $1"
        return int(self.connection.run(query, through)[0][0])
