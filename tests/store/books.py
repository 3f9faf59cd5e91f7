"""Data directories written by the real ledger and store, with no daemon."""

import contextlib
import shutil
from functools import partial

from quotad.admin import accounts, prices
from quotad.admin.actor import Actor
from quotad.admin.starting import start_ledger
from quotad.audit.audit import digest_of
from quotad.backup.housekeeping import keep_house
from quotad.backup.link import Orders
from quotad.ledger.commands.operations import decide
from quotad.ledger.limits import Limits
from quotad.pricing.defaults import default_document
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.journal import read_record
from quotad.store.snapshots import write_snapshot
from quotad.store.store import Store, anchor_of
from quotad.v1.admin_pb2 import CreateAccountsRequest, SetPricesRequest
from quotad.v1.quota_pb2 import BatchRequest, BatchResponse

START_MS = 1_700_000_000_000
NEVER_MS = 2**62


class Books:
    def __init__(self, store):
        self.store = store
        self.now_ms = START_MS
        self.ledger = start_ledger(store.recover(), Limits(), partial(read_record, store.journal), self.now_ms)
        self.actor = Actor(self.ledger, "test")
        if not self.ledger.state.accounts:
            prices.set_prices(self.actor, SetPricesRequest(document=default_document()))
            specs = [{"name": "ann", "opening_quota": 10**12}, {"name": "key", "parent": "ann"}]
            accounts.create_accounts(self.actor, CreateAccountsRequest(accounts=specs))
        self.sync()

    def sync(self):
        if block := self.ledger.take_block():
            self.store.journal.append(block)

    def run(self, *operations):
        self.now_ms += 1000
        answer = decide(self.ledger, BatchRequest(operations=operations).SerializeToString(), self.now_ms)
        self.sync()
        return BatchResponse.FromString(answer).results

    def cycles(self, rounds, size=20):
        """Each round leaves one hold open."""
        for round in range(rounds):
            reserve = {"account": "key", "model": "gpt-4o", "estimate": {"input_tokens": 1000 + round}}
            holds = [result.reserve.reservation_id for result in self.run(*[{"reserve": reserve}] * size)]
            usage = {"input_tokens": 900, "output_tokens": round}
            self.run(*({"commit": {"reservation_id": id, "usage": usage}} for id in holds[1:]))

    def keep_house(self, **orders):
        self.store.journal.seal()
        list(keep_house(self.store.directory, Orders(**orders)))

    def snapshot(self):
        state, path = self.ledger.state, self.store.directory.snapshot
        path.unlink(missing_ok=True)
        write_snapshot(files.create(path), state, anchor_of(self.store.journal.block_holding(state.sequence)))


@contextlib.contextmanager
def open_books(path):
    with contextlib.closing(Store(DataDirectory(path))) as store:
        yield Books(store)


def write_books(path, crashed=False):
    """With a snapshot half way. What came before it is compacted, and the rest is in a segment."""
    live = path.with_name(path.name + "-live") if crashed else path
    with open_books(live) as books:
        books.cycles(5)
        books.snapshot()
        books.keep_house()
    with open_books(live) as books:
        books.now_ms += 60_000
        books.cycles(5)
        if crashed:
            shutil.copytree(live, path)
    return DataDirectory(path)


def contents_of(directory):
    """SQLite's readers make an empty log, and rebuild its index."""
    found = {path.name: path.read_bytes() for path in directory.path.rglob("*") if path.is_file()}
    return {
        name: data
        for name, data in found.items()
        if not (name.endswith("-shm") or (name.endswith("-wal") and not data))
    }


def journal_bytes(directory):
    return sum(path.stat().st_size for path in (directory.journal, *directory.segments.iterdir()))


def recovered(directory):
    with contextlib.closing(Store(directory)) as store:
        return digest_of(store.recover())


def flipped(content, chance):
    """Most of a small database is padding, so this aims at the bytes that are not."""
    at = chance.choice([index for index, byte in enumerate(content) if byte or index < 200])
    return content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]


def truncated(content, chance):
    return content[: chance.choice([0, *(chance.randrange(len(content)) for _ in range(9))])]
