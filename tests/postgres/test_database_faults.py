"""PostgreSQL restarts, fails over, or loses its replica."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from quotad.daemon.settings import StartError
from quotad.ledger.records.block import Block
from quotad.store.directory import DataDirectory
from quotad.store.errors import Unreachable
from quotad.store.postgres.opening import open_journal
from tests.support.calls import charge, eventually, reserve
from tests.support.daemon import refusal_of
from tests.support.fleet import code_of
from tests.support.history import report
from tests.support.postgres import WAIT_S, Billing, Cluster, is_serving, logged, own_postgres

QUICK = ("--takeover-after", "1s")


@pytest.fixture
def postgres(stack):
    """One that this test may break."""
    return stack.enter_context(own_postgres())


def test_calls_are_unavailable_while_postgres_restarts_and_then_resume(cluster, postgres):
    only = cluster.start("only", *QUICK, "--history", "eager")
    billing = Billing(cluster)
    with billing.flowing():
        postgres.stop(crash=True)
        logged(only, "waiting for the database")
        eventually(lambda: is_serving(only) is False, WAIT_S)
        refusal = refusal_of(only.quota.Reserve, reserve("alice"), wait_for_ready=True)
        assert (refusal.code, refusal.message) == (
            grpc.StatusCode.UNAVAILABLE,
            "this authority cannot reach its database",
        )
        postgres.start()
    billing.settle()
    billing.check()
    assert report(only).total.charged_quota == sum(receipt.charged_quota for receipt in billing.receipts)


def test_promoting_the_synchronous_replica_loses_nothing(stack, tmp_path, postgres, schema):
    replica = stack.enter_context(postgres.replica())
    cluster = Cluster(stack, tmp_path, postgres.url(schema, replica))
    cluster.start("first", *QUICK), cluster.start("second", *QUICK)
    billing = Billing(cluster)
    with billing.flowing():
        postgres.stop(crash=True)
        replica.promote()
    billing.settle()
    billing.check()


def test_nothing_is_answered_that_the_replica_lacks(cluster, stack, postgres, schema):
    replica = stack.enter_context(postgres.replica())
    only = cluster.start("only", *QUICK)
    only.create("alice", 1000)
    replica.stop()
    assert code_of(only.quota.Charge, charge("alice", "once")) == grpc.StatusCode.UNAVAILABLE
    logged(only, "stepping down")
    replica.start()
    client = cluster.client()
    client.balance("alice")
    eventually(lambda: code_of(only.quota.Charge, charge("alice", "once")) == grpc.StatusCode.OK, WAIT_S)
    assert client.balance("alice").balance_quota == 900
    only.kill()

    # PostgreSQL reports success, with a warning, when someone cancels the wait.
    replica.stop()
    journal = stack.enter_context(contextlib.closing(open_journal(DataDirectory(only.data, cluster.url))))
    with cancelling_waits(postgres), pytest.raises(Unreachable, match="canceling wait for synchronous replication"):
        journal.append(Block(journal.last + 1, journal.last + 1, False, b""))


@contextlib.contextmanager
def cancelling_waits(postgres):
    done = []

    def cancel():
        postgres.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        return done

    with ThreadPoolExecutor(1) as pool:
        pool.submit(eventually, cancel, WAIT_S)
        try:
            yield
        finally:
            done.append(True)


def test_an_asynchronous_replica_and_its_losses_must_be_accepted(stack, tmp_path, postgres, schema):
    replica = stack.enter_context(postgres.replica(synchronous=False))
    cluster = Cluster(stack, tmp_path, postgres.url(schema, replica))
    with pytest.raises(StartError, match="waits for none of them"):
        cluster.start("first")
    first = cluster.start("first", *QUICK, "--accept-async-replicas", "--snapshot-every", 1)
    first.create("alice", 1000)
    [(written,)] = postgres.sql("SELECT pg_current_wal_lsn()")
    eventually(lambda: replica.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == [(True,)], WAIT_S)
    replica.stop()
    second = cluster.start("second", *QUICK)
    for number in range(3):
        cluster.active().quota.Charge(charge("alice", f"lost-{number}"))
    [(end,)] = postgres.sql("SELECT max(last) FROM quotad_journal", schema)
    eventually(lambda: postgres.sql("SELECT min(applied) FROM quotad_authorities", schema) >= [(end,)])

    postgres.stop()
    replica.start()
    replica.promote()
    assert second.process.wait(WAIT_S) == 1
    assert "a replica that was behind" in second.log.read_text()
    assert cluster.client(first.address).balance("alice").balance_quota == 1000
    assert "as after a restore" in first.log.read_text()

    first.kill()
    replica.configure("fsync", "off")
    with pytest.raises(StartError, match="--accept-fsync-off"):
        cluster.start("third")
    assert is_serving(cluster.start("third", "--accept-fsync-off"))
