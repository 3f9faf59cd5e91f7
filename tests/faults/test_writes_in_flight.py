"""While the disk holds one block, the daemon decides the next, and answers nothing that saw either."""

import contextlib
import sys
from errno import EIO

import grpc
import pytest

from quotad.daemon.periodic import EXIT_FAILED
from quotad.v1.admin_pb2 import GetAccountRequest
from quotad.v1.quota_pb2 import ChargeRequest, GetBalanceRequest
from tests.faults.disk import STALL, STALLED, SYNC
from tests.faults.traffic import wait_for
from tests.support.daemon import running

EARLY_REPLIES = """
import sys
from quotad.cli import main
from quotad.store.group_commit import GroupCommit

def after_sync(self, callback, real=GroupCommit.after_sync):
    if self._journal._in_flight:
        self._call_soon(callback)
        callback = lambda: None
    real(self, callback)

GroupCommit.after_sync = after_sync
main(sys.argv[sys.argv.index("serve"):])
"""


def charge(request_id, account="ann"):
    return ChargeRequest(request_id=request_id, account=account, flat={"quota": 7, "label": "fee"})


@contextlib.contextmanager
def stalled(disk, *flags, **options):
    """Gives the daemon, and calls that wait: a Charge in flight, a later one, its retry, a refusal and two reads."""
    disk.power_on()
    with running(*flags, data=disk.data, **options) as daemon:
        daemon.create("ann", 100)
        disk.control.stalling = STALL
        calls = [daemon.quota.Charge.future(charge("first"))]
        wait_for(lambda: disk.control.stalling == STALLED)
        calls += [daemon.quota.Charge.future(each) for each in (charge("next"), charge("first"), charge("x", "nobody"))]
        calls.append(daemon.quota.GetBalance.future(GetBalanceRequest(account="ann")))
        calls.append(daemon.admin.GetAccount.future(GetAccountRequest(account="ann")))
        try:
            with contextlib.suppress(grpc.FutureTimeoutError, grpc.RpcError):
                calls[1].result(0.3)
            yield daemon, calls
        finally:
            disk.control.stalling = 0


def check_nothing_is_answered(calls):
    assert not any(call.done() for call in calls), "a reply left before what it saw was on disk"


@pytest.mark.parametrize("listener", ["native", "grpcio"])
def test_every_reply_waits_for_the_write_in_flight(disk, listener):
    with stalled(disk, "--listener", listener) as (_, calls):
        check_nothing_is_answered(calls)
        disk.control.stalling = 0
        assert [call.result(60).available_quota for call in calls[:3]] == [93, 86, 93]


@pytest.mark.parametrize("fault", ["failed sync", "power cut"])
def test_what_was_decided_behind_a_write_that_never_ends_is_discarded(disk, fault):
    with stalled(disk) as (daemon, calls):
        if fault == "failed sync":
            disk.arm(SYNC, ".segment", EIO)
            disk.control.stalling = 0
            assert daemon.process.wait(60) == EXIT_FAILED
        daemon.kill()
        assert {call.code() for call in calls} == {grpc.StatusCode.UNAVAILABLE}
    disk.cut_power()
    with running(data=disk.data) as daemon:
        assert daemon.balance("ann").balance_quota == 100


def test_a_planted_early_reply_is_caught(disk):
    with stalled(disk, launcher=[sys.executable, "-c", EARLY_REPLIES]) as (_, calls):
        wait_for(lambda: any(call.done() for call in calls))
        with pytest.raises(AssertionError, match="a reply left before"):
            check_nothing_is_answered(calls)
