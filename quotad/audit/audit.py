"""Replays the whole journal, and compares the ledger that results with independent sums and with the snapshot."""

import contextlib
import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from quotad.audit.costs import CostSums
from quotad.audit.sums import Sums, WalletSums
from quotad.currency import DOLLARS
from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.records.block import Block
from quotad.ledger.records.snapshot_write import save
from quotad.ledger.state.state import State
from quotad.pricing.book import Book
from quotad.pricing.decimals import points_text
from quotad.store import files
from quotad.store.archives import archived_blocks
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import JournalReader, read_record
from quotad.store.readers import open_reader
from quotad.store.snapshots import Anchor, read_snapshot
from quotad.store.store import anchor_of, blocks_to_end, check_directory, load_checked, price_records, replay_block
from quotad.v1.cost_pb2 import Recosting

MAX_LISTED_FAULTS = 100
TOTALS = ("opening", "credits", "debits", "charges", "refunds", "expired", "balance")


@dataclass
class Report:
    records: int = 0
    checkpoint: int = 0  # The records up to this one were not read.
    wallets: int = 0
    charges_checked: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    currency: str = DOLLARS
    channels: dict[str, dict[str, int | str]] = field(default_factory=dict)
    fault_count: int = 0
    faults: list[str] = field(default_factory=list)

    def add_fault(self, fault: str) -> None:
        self.fault_count += 1
        if len(self.faults) < MAX_LISTED_FAULTS:
            self.faults.append(fault)


class Auditor:
    def __init__(self, journal: JournalReader, checkpoint: State | None = None) -> None:
        @lru_cache(maxsize=16)
        def book_at(version: int) -> Book:
            record = Record.FromString(read_record(journal, self._sums.price_records[version]))
            return Book(record.prices_set.document, version)

        self.state = checkpoint or State()
        self._book_at = book_at
        self.report = Report(checkpoint=self.state.sequence)
        self._sums = Sums(book_at, self.report.add_fault)
        self._sums.start_from(self.state, price_records(self.state))

    def add(self, block: Block) -> None:
        replay_block(self.state, block)
        self._sums.add(block.records)

    def cost_again(self, blocks: Iterable[Block]) -> None:
        """A Recosting comes after the receipts that it mends, so if there was one they are read a second time."""
        if self._sums.recostings:
            recostings = [(sequence, Recosting.FromString(encoded)) for sequence, encoded in self._sums.recostings]
            self._sums.costs = CostSums(self._book_at, recostings)
            for block in blocks:
                self._sums.costs.add(block)

    def finish(self) -> Report:
        report, sums = self.report, self._sums
        held: Counter[WalletSums] = Counter()
        for number, quota, *_ in itertools.chain(sums.holds.values(), sums.leases.values()):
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
        report.currency = self.state.book.currency.code if self.state.book else DOLLARS
        for name, costs in sorted(sums.costs.channels.items()):
            known = points_text(costs.picos) if costs.charges > costs.unknown_charges else ""
            counts = {"charges": costs.charges, "unknown_charges": costs.unknown_charges}
            report.channels[name.decode()] = {**counts, "cost_quota": known}
        return report


Watch = Callable[[Iterable[Block], int], Iterable[Block]]
"""Passes blocks through, given how many records they hold, to show progress."""


def unwatched(blocks: Iterable[Block], count: int) -> Iterable[Block]:
    return blocks


class _Saved(NamedTuple):
    path: Path
    anchor: Anchor
    digest: bytes


def audit_directory(directory: DataDirectory, watch: Watch = unwatched, archives: Sequence[Path] = ()) -> Report:
    """Safe beside a running daemon: it covers the records that exist when it starts. Raises StoreError on damage.

    It starts from the checkpoint, or, given the archives, from the first record.
    """
    check_directory(directory)
    with files.locked(directory.path, exclusive=False):
        # Before the journal is opened, so that no snapshot is newer than its end.
        pending = [_read_saved(directory.snapshot)] if directory.snapshot.exists() else []
        with contextlib.closing(open_reader(directory)) as journal:
            if archives and directory.checkpoint.exists():
                pending.insert(0, _read_saved(directory.checkpoint))
            auditor = Auditor(journal, None if archives else load_checked(directory.checkpoint, journal))
            start = auditor.state.sequence
            pending = [saved for saved in pending if saved.anchor.sequence > start]
            for block in watch(_history(journal, start, archives), journal.last - start):
                auditor.add(block)
                pending = [saved for saved in pending if not _compared(auditor, saved, block)]
            auditor.cost_again(_history(journal, start, archives))
    for saved in pending:
        auditor.report.add_fault(f"{saved.path} was not taken from this journal")
    return auditor.finish()


def digest_of(state: State) -> bytes:
    digest = hashlib.sha256()
    save(state, digest.update)
    return digest.digest()


def _history(journal: JournalReader, after: int, archives: Sequence[Path]) -> Iterator[Block]:
    block = None
    for block in archived_blocks(archives):
        yield block
    if block:
        if block != journal.block_holding(block.last):
            raise StoreError(f"the archives are not from this journal: they differ at record {block.last}")
        after = block.last
    yield from blocks_to_end(journal, after)


def _read_saved(path: Path) -> _Saved:
    state, anchor = read_snapshot(path)
    return _Saved(path, anchor, digest_of(state))


def _compared(auditor: Auditor, saved: _Saved, block: Block) -> bool:
    if saved.anchor.sequence != block.last or saved.anchor != anchor_of(block):
        return False
    if digest_of(auditor.state) != saved.digest:
        auditor.report.add_fault(f"{saved.path} differs from the journal at record {block.last}")
    return True
