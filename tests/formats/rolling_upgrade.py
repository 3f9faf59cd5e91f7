"""Upgrades running daemons of the last release to this code, as the manual says: `make upgrade-test`.

It needs that release built, so `make test` leaves it out. $RELEASED_PYTHON is that build's interpreter.
"""

import contextlib
import os
from datetime import UTC, datetime

import pytest

from quotad.daemon.settings import StartError
from tests.faults.traffic import Traffic
from tests.support.calls import commit, eventually, reserve
from tests.support.daemon import running
from tests.support.fleet import Fleet, lease
from tests.support.postgres import WAIT_S, Billing, Cluster, logged

RELEASED = ["sh", "-c", 'shift; exec "$0" "$@"', os.environ["RELEASED_PYTHON"]]
PATIENT = ("--takeover-after", "1m")


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def stop(daemon):
    daemon.process.terminate()
    assert daemon.process.wait(WAIT_S) == 0


@pytest.mark.parametrize("signal", ["terminate", "kill"])
def test_a_lone_daemon(tmp_path, signal):
    with running(data=tmp_path, launcher=RELEASED) as old:
        traffic = Traffic(old)
        with traffic.flowing(old):
            traffic.wait_for_answers(2000)
            getattr(old.process, signal)()
            old.process.wait()
    with running(data=tmp_path) as new:
        traffic.check(new)
    with pytest.raises(StartError, match="is of format 2"), running(data=tmp_path, launcher=RELEASED):
        pass


def test_a_pair_with_a_standby_fails_no_call_and_can_go_back(stack, tmp_path, postgres):
    cluster = Cluster(stack, tmp_path, postgres.url(postgres.new_schema()))
    first, second = (cluster.start(name, *PATIENT, launcher=RELEASED) for name in ("first", "second"))

    def replace(daemon, launcher=()):
        stop(daemon)
        return cluster.start(daemon.data.name, *PATIENT, "--listen", daemon.address, launcher=launcher)

    def store(*command, status=0):
        return second.cli(*command, "--store", cluster.url, status=status)

    billing = Billing(cluster)
    with billing.flowing():
        second = replace(second)
        for active in (second, first, second):  # The old one reads, and carries on from, what the new one wrote.
            eventually(lambda: store("store", "status").stdout.count(" standby ") == 1, WAIT_S)
            store("handover")
            eventually(lambda active=active: cluster.active() is active, WAIT_S)
            billing.await_answers()
        assert "cannot read format 2" in store("store", "upgrade", status=1).stderr
        first = replace(first)
        assert "is now of format 2" in store("store", "upgrade").stdout
        billing.await_answers()
        store("archive", "--before", datetime.now(UTC).isoformat())
        stop(second)
        logged(first, "serving on")
    billing.settle()
    billing.check()


def test_a_fleet_of_sidecars(stack, tmp_path):
    class ReleasedFleet(Fleet):
        launcher = RELEASED

        def start_authority(self, name="authority"):
            self.authority = self.start(name, "--prices", tmp_path / "prices.json")
            if self.link:
                self.link.target = self.authority.address

        def start(self, name, *flags, token=None):
            return stack.enter_context(running(*flags, data=tmp_path / name, token=token, launcher=self.launcher))

    fleet = ReleasedFleet(stack, tmp_path, ())
    flags, token = (*fleet.sidecar_flags("east"), "--drain-time", "1s"), fleet.authority.token
    east = fleet.start("east", *flags, token=token)
    lease(east, fleet.authority.create("ann", 1000))
    holds = [east.quota.Reserve(reserve("ann", 10)) for _ in range(3)]

    stop(fleet.authority)
    east.quota.Commit(commit(holds[0], 1))
    fleet.launcher = ()
    fleet.start_authority()
    east.quota.Commit(commit(holds[1], 2))
    fleet.await_balance("ann", 997)
    fleet.authority.cli("prices", "set", "speaker", "characters=15")  # A book of format 2.
    lease(east, fleet.authority.create("bob", 1000))

    stop(east)
    east = fleet.start("east", *flags, token=token)
    east.quota.Commit(commit(holds[2], 4))
    fleet.await_balance("ann", 993)
    for daemon in (fleet.authority, east):
        daemon.cli("audit")
