"""Carries history over records that were archived unseen, from the checkpoint that stands in for them.

Their charges are lost to reports. Their accounts, prices and ids are not, and balances still add up.
"""

from collections import Counter

from quotad.history.database import Database
from quotad.history.ids import starts_of
from quotad.history.retention import EVERY_CHARGE
from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.state.state import State
from quotad.store.journal import JournalReader, read_record
from quotad.store.snapshots import Anchor
from quotad.store.store import price_records


def bridge_gap(database: Database, journal: JournalReader, checkpoint: State, anchor: Anchor) -> None:
    batch, reached = database.new_batch(), database.sequence
    batch.time_ms = Record.FromString(read_record(journal, anchor.sequence)).time_ms
    tables = batch.tables
    tables["gaps"].add(reached + 1, anchor.sequence)
    for account in checkpoint.accounts[database.account_count :]:
        parent = account.parent.number if account.parent else 0
        tables["accounts"].add(account.number, parent, account.has_wallet, account.test, account.name)
    for version, sequence in price_records(checkpoint).items():
        if sequence > reached:
            tables["books"].add(version, Record.FromString(read_record(journal, sequence)).prices_set.document)
    for sequence, started in starts_of(checkpoint):
        if sequence > reached:
            tables["starts"].add(sequence, started)
    for node in checkpoint.fleet.nodes.values():
        tables["nodes"].add(node.number, node.name.encode(), node.key)
    for wallet, quota in _unexplained(database, checkpoint).items():
        if quota:
            tables["movements"].add(anchor.sequence, batch.time_ms, wallet, quota, b"archived", b"", b"", 0, 0, b"")
    database.store(batch, anchor)


def _unexplained(database: Database, checkpoint: State) -> Counter[int]:
    """For each wallet's number, its balance less what history has of it."""
    rest = Counter({account.number: account.balance for account in checkpoint.accounts if account.has_wallet})
    with database.cursor() as cursor:
        for number, quota in cursor.execute(
            f"""SELECT account, sum(quota) FROM movements GROUP BY 1
            UNION ALL SELECT account, -sum(quota) FROM {EVERY_CHARGE} GROUP BY 1"""
        ).fetchall():
            rest[checkpoint.accounts[number - 1].wallet.number] -= quota
    return rest
