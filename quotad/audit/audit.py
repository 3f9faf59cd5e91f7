"""Replays the whole journal, and compares the ledger that results with independent sums and with the snapshot."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from quotad.audit.sums import Sums, WalletSums
from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.groups import Group
from quotad.ledger.saving import save
from quotad.ledger.state import State
from quotad.pricing.book import Book
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import JournalReader, read_record
from quotad.store.snapshots import read_snapshot
from quotad.store.sqlite import SqliteReader
from quotad.store.store import anchor_of, check_format, replay_group

MAX_LISTED_FAULTS = 100
TOTALS = ("credits", "debits", "charges", "refunds", "expired", "balance")


@dataclass
class Report:
    records: int = 0
    wallets: int = 0
    charges_checked: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    fault_count: int = 0
    faults: list[str] = field(default_factory=list)

    def add_fault(self, fault: str) -> None:
        self.fault_count += 1
        if len(self.faults) < MAX_LISTED_FAULTS:
            self.faults.append(fault)


class Auditor:
    def __init__(self, journal: JournalReader) -> None:
        @lru_cache(maxsize=16)
        def book_at(version: int) -> Book:
            record = Record.FromString(read_record(journal, self._sums.price_records[version]))
            return Book(record.prices_set.document, version)

        self.report = Report()
        self.state = State()
        self._sums = Sums(book_at, self.report.add_fault)

    def add(self, group: Group) -> None:
        replay_group(self.state, group)
        self._sums.add(group.records)

    def finish(self) -> Report:
        report, sums = self.report, self._sums
        held: Counter[WalletSums] = Counter()
        for number, quota in sums.holds.values():
            held[sums.wallets[number - 1]] += quota
        for account, wallet in zip(self.state.accounts, sums.wallets, strict=True):
            if account.has_wallet:
                report.wallets += 1
                if (account.balance, account.held) != (wallet.balance, held[wallet]):
                    report.add_fault(
                        f"account {account.name.decode()!r} has a balance of {account.balance} and {account.held} "
                        f"held, and its records add up to {wallet.balance} and {held[wallet]}"
                    )
        wallets = set(sums.wallets)
        report.totals = Counter({name: sum(getattr(wallet, name) for wallet in wallets) for name in TOTALS})
        report.totals["held"] = held.total()
        report.records, report.charges_checked = self.state.sequence, sums.charge_count
        return report


def audit_directory(
    directory: DataDirectory, watch: Callable[[Iterable[Group], int], Iterable[Group]] = lambda groups, last: groups
) -> Report:
    """Safe beside a running daemon: it covers the records that exist when it starts. Raises StoreError on damage."""
    if not directory.lock.exists():
        raise StoreError(f"{directory.path} is not a quotad data directory")
    check_format(directory, directory.lock.read_bytes())
    anchor, saved_digest = None, b""
    if directory.snapshot.exists():
        saved, anchor = read_snapshot(directory.snapshot)
        saved_digest = _digest_of(saved)
        del saved

    with contextlib.closing(SqliteReader(directory.journal)) as journal:
        auditor = Auditor(journal)
        for group in watch(journal.groups(0), journal.last):
            auditor.add(group)
            if anchor and anchor.sequence == group.last and anchor == anchor_of(group):
                if _digest_of(auditor.state) != saved_digest:
                    auditor.report.add_fault(f"{directory.snapshot} differs from the journal at record {group.last}")
                anchor = None
            if group.last >= journal.last:
                break
    if anchor:
        auditor.report.add_fault(f"{directory.snapshot} was not taken from this journal")
    return auditor.finish()


def _digest_of(state: State) -> bytes:
    digest = hashlib.sha256()
    save(state, digest.update)
    return digest.digest()
