"""The active authority dies, freezes, or hands over, under load."""

import json
import signal

import grpc

from quotad.bench.fleet import sidecar_flags
from quotad.v1 import quota_pb2
from quotad.v1.account_transfer_pb2 import ImportAccountsRequest
from tests.support.calls import eventually, reserve
from tests.support.daemon import refusal_of, run_cli, running
from tests.support.fleet import PRICES
from tests.support.history import report
from tests.support.postgres import WAIT_S, Billing, is_serving, logged
from tests.support.web import HTTP, fetch, new_token, scrape

# So long that, in a test that passes, only a resignation can have moved the leader.
PATIENT = ("--takeover-after", "10m")


def test_after_kill_9_the_standby_serves_with_history_and_the_console(cluster):
    first = cluster.start("first", "--snapshot-every", 300)
    viewer = new_token(first)
    second = cluster.start("second", "--snapshot-every", 300, "--history", "eager", "--listener", "grpcio", *HTTP)
    billing = Billing(cluster)
    with billing.flowing():
        first.kill()
    billing.settle()
    billing.check()

    assert (is_serving(second), fetch(second, "/readyz").status) == (True, 200)
    assert report(second).total.charged_quota == sum(receipt.charged_quota for receipt in billing.receipts)
    assert fetch(second, "/api/models", viewer).json()["cards"]
    assert "rebuilding" not in second.log.read_text()


def test_a_frozen_leader_wakes_to_answer_nothing_and_becomes_a_standby(cluster):
    first, second = cluster.start("first", "--takeover-after", "1s"), cluster.start("second")
    billing = Billing(cluster)
    with billing.flowing():
        frozen = cluster.active()
        other = second if frozen is first else first
        steps_down = frozen.log.read_text().count("stepping down")
        frozen.balance("alice")
        frozen.process.send_signal(signal.SIGSTOP)
        stale_read = frozen.quota.GetBalance.future(quota_pb2.GetBalanceRequest(account="alice"))
        stale_write = frozen.quota.Reserve.future(reserve("alice"))
        eventually(lambda: is_serving(other), WAIT_S)
        billing.await_answers()
        frozen.process.send_signal(signal.SIGCONT)
        assert {stale_read.code(), stale_write.code()} == {grpc.StatusCode.UNAVAILABLE}
        logged(frozen, "stepping down", steps_down + 1)
    billing.settle()
    billing.check()
    logged(frozen, "standing by")


def test_a_handover_and_a_stop_fail_no_call_of_a_gateway_or_a_sidecar(cluster, stack, postgres):
    first, second = cluster.start("first", *PATIENT, *HTTP), cluster.start("second", *PATIENT, *HTTP)
    viewer = new_token(first)
    assert [is_serving(daemon, name) for daemon in (first, second) for name in ("", "quotad.v1.QuotaService")] == [
        *[True] * 2,
        *[False] * 2,
    ]
    assert (fetch(first, "/readyz").status, fetch(second, "/readyz").status) == (200, 503)
    unknown_token = [("authorization", "Bearer made-a-moment-ago")]
    refusal = refusal_of(second.quota.Reserve, reserve("alice"), metadata=unknown_token)
    assert (refusal.code, refusal.reason) == (grpc.StatusCode.UNAVAILABLE, "NOT_ACTIVE")
    assert "is a standby" in second.cli("account", "create", "bob", status=1).stderr

    flags = *sidecar_flags(first.data, first.address, "east"), "--upstream", second.address
    sidecar = stack.enter_context(running(*flags, data=cluster.directory / "sidecar"))
    billing = Billing(cluster, sidecar.address)
    with billing.flowing():
        # With no password but libpq's own variable, since the directory remembers the rest.
        moved = json.loads(first.cli("handover", "--json", env={"PGPASSWORD": postgres.password}).stdout)
        assert moved["active"].endswith(second.address.removeprefix("127.0.0.1"))
        assert is_serving(second) and not is_serving(first)
        billing.await_answers()
        logged(first, "standing by")
        status = run_cli("store", "status", "--store", cluster.url).stdout
        assert f"{moved['active']}  active" in status and f"{moved['previous']}  standby" in status
        assert scrape(first, viewer)["quotad_database_connected"] == 1

        second.process.terminate()
        assert second.process.wait(WAIT_S) == 0
    billing.settle()
    sidecar.process.terminate()
    assert sidecar.process.wait(WAIT_S) == 0
    billing.check()
    assert {receipt.receipt_id.startswith("0-") for receipt in billing.receipts} == {True, False}
    assert "no standby to take over" in first.cli("handover", "--store", cluster.url, status=1).stderr
    assert is_serving(first)


def test_a_takeover_loads_an_edited_price_file_and_not_an_old_one(cluster):
    def write(name, ratio):
        (cluster.directory / name).write_text(json.dumps({**PRICES, "ModelRatio": {"unit": ratio, "free": 0}}))
        return "--prices", cluster.directory / name

    def price_after_stopping(active, standby):
        active.process.terminate()
        logged(standby, "serving on")
        return standby.quota.Reserve(reserve("alice", 1)).held_quota

    old, first = write("old.json", 3), cluster.start("first", *PATIENT)
    first.create("alice", 1000)
    second = cluster.start("second", *PATIENT, *write("edited.json", 5))
    assert price_after_stopping(first, second) == 5
    third = cluster.start("third", *PATIENT, *old)
    assert price_after_stopping(second, third) == 5
    assert "is older than" in third.log.read_text()

    third.cli("prices", "set", "unit", "model_ratio=7")
    fourth = cluster.start("fourth", *PATIENT, *write("conflicting.json", 9))
    assert price_after_stopping(third, fourth) == 7
    assert "conflicts with" in fourth.log.read_text()
    fourth.process.terminate()
    fourth.process.wait()
    cold = cluster.start("cold", "--prices", cluster.directory / "edited.json")
    assert cold.quota.Reserve(reserve("alice", 1)).held_quota == 7


def test_the_standbys_wait_longer_during_an_import(cluster, postgres, schema):
    only = cluster.start("only", *PATIENT)
    postgres.sql(
        """CREATE TABLE delays (ms bigint); GRANT INSERT ON delays TO quotad;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO delays VALUES (NEW.takeover_ms); RETURN NULL; END';
        CREATE TRIGGER noting AFTER UPDATE ON quotad_leader FOR EACH ROW EXECUTE FUNCTION note()""",
        schema,
    )
    only.admin.ImportAccounts(ImportAccountsRequest(accounts=[{"name": f"a{number}"} for number in range(500)]))
    assert postgres.sql("SELECT max(ms) FROM delays", schema) == [(600_010,)]
    eventually(lambda: postgres.sql("SELECT takeover_ms FROM quotad_leader", schema) == [(600_000,)])


def test_a_standby_takes_over_plans_sessions_and_labels(cluster):
    first, second = cluster.start("first", *PATIENT), cluster.start("second", *PATIENT)
    first.cli("plan", "set", "pro", "--grant", 1000)
    first.cli("account", "create", "ann", "--plan", "pro", "--label", "Ann Lee")
    first.quota.Reserve(reserve("ann", 60, session={"id": "run", "limit_quota": 100}))
    first.cli("plan", "set", "pro", "--grant", 1500)
    first.process.terminate()
    eventually(lambda: is_serving(second))
    assert refusal_of(second.quota.Reserve, reserve("ann", 41, session={"id": "run"})).reason == "BUDGET_EXCEEDED"
    (found,) = json.loads(second.cli("account", "find", "lee", "--json").stdout)
    assert (found["balance_quota"], found["held_quota"]) == (1500, 60)
