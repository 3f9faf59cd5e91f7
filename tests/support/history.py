"""Daemons with history, and ledgers whose past is written at chosen times."""

import contextlib
import json
import re
from datetime import datetime
from functools import partial

from quotad.admin import accounts, prices
from quotad.admin.actor import Actor
from quotad.admin.starting import start_ledger
from quotad.ledger.commands import operations, upkeep
from quotad.ledger.limits import Limits
from quotad.store.directory import DataDirectory
from quotad.store.journal import read_record
from quotad.store.store import Store
from quotad.v1 import admin_pb2, history_pb2, quota_pb2
from tests.support.books import read
from tests.support.calls import eventually
from tests.support.daemon import running

# "unit" costs a point an input token, two an output token, and a tenth for a cache read.
PRICES = {
    "ModelRatio": {"unit": 1, "tenfold": 10, "free": 0, "first": 0.125, "second": 0.125, "third": 1.25},
    "CompletionRatio": {"unit": 2, "tenfold": 2, "free": 1, "first": 8, "second": 8, "third": 6},
    "CacheRatio": {"unit": 0.1, "first": 1, "third": 0.1},
    "ModelPrice": {"image": 0.12},
    "GroupRatio": {"default": 1, "half": 0.5, "relay": 0.3},
}


@contextlib.contextmanager
def with_history(directory, *serve_args):
    """Its data is in `directory`/data."""
    (directory / "prices.json").write_text(json.dumps(PRICES))
    arguments = ("--history", "eager", "--prices", directory / "prices.json", *serve_args)
    with running(*arguments, data=directory / "data") as daemon:
        yield daemon


def caught_up(daemon):
    def status():
        return daemon.admin.GetHistoryStatus(history_pb2.GetHistoryStatusRequest()).status

    eventually(lambda: status().lag_records == 0, 60)
    return daemon


def listed(daemon, **filter):
    return caught_up(daemon).admin.ListReceipts(history_pb2.ListReceiptsRequest(filter=filter, page_size=1000)).receipts


def found(daemon, id, **more):
    [receipt] = caught_up(daemon).admin.FindReceipts(history_pb2.FindReceiptsRequest(id=id, **more)).receipts
    return receipt


def report(daemon, *by, time_zone="", **filter):
    request = history_pb2.ReportUsageRequest(filter=filter, by=by, time_zone=time_zone)
    return caught_up(daemon).admin.ReportUsage(request)


def statement(daemon, account, **more):
    return caught_up(daemon).admin.GetStatement(history_pb2.GetStatementRequest(account=account, **more))


def child_pid(daemon):
    return int(eventually(lambda: re.findall(r"started history as process (\d+)", daemon.log.read_text()))[-1])


class Past:
    """The real ledger and store, with no daemon and a clock that the test sets."""

    def __init__(self, store, time):
        self._store = store
        self._ledger = start_ledger(store.recover(), Limits(), partial(read_record, store.journal), _ms(time))
        self.admin(time, prices.set_prices, admin_pb2.SetPricesRequest(document=read(PRICES).document))

    def admin(self, time, command, request):
        upkeep.advance(self._ledger, _ms(time), None)
        response = command(Actor(self._ledger, "test"), request)
        self._store.journal.append(self._ledger.take_block())
        return response

    def create(self, time, name, **spec):
        self.admin(time, accounts.create_accounts, admin_pb2.CreateAccountsRequest(accounts=[{"name": name, **spec}]))

    def charge(self, time, *requests):
        batch = quota_pb2.BatchRequest(operations=[{"charge": request} for request in requests])
        answer = quota_pb2.BatchResponse.FromString(
            operations.decide(self._ledger, batch.SerializeToString(), _ms(time))
        )
        self._store.journal.append(self._ledger.take_block())
        assert all(result.HasField("charge") for result in answer.results), answer
        return [result.charge for result in answer.results]


@contextlib.contextmanager
def past(directory, time):
    with contextlib.closing(Store(DataDirectory(directory / "data"))) as store:
        yield Past(store, time)


def _ms(time):
    return int(datetime.fromisoformat(time).timestamp() * 1000)
