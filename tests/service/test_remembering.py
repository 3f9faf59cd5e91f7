"""What the daemon remembers for retries, for how long, and across restarts."""

import grpc
import pytest

from quotad.v1 import admin_pb2, quota_pb2
from tests.support.calls import charge, commit, eventually, release, reserve, standing
from tests.support.daemon import refusal_of, running


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_retries_get_their_first_answers_after_a_kill(price_file, tmp_path, from_snapshot):
    arguments = ["--prices", price_file, "--snapshot-every", 1 if from_snapshot else 10**6]
    credit = admin_pb2.CreditRequest(id="payment", account="a", quota=50)
    with running(*arguments, data=tmp_path) as daemon:
        daemon.create("a", 1000)
        daemon.admin.Credit(credit)
        to_commit, to_release = (daemon.quota.Reserve(reserve("a")) for _ in range(2))
        calls = [
            ("Reserve", reserve("a", request_id="r")),
            ("Commit", commit(to_commit, 7, itemise=True)),
            ("Release", release(to_release)),
            ("Charge", charge("a", "c", 3, itemise=True)),
        ]
        answers = [getattr(daemon.quota, method)(request) for method, request in calls]
        if from_snapshot:
            records = daemon.cli_json("audit")["records"]
            eventually(lambda: f"took a snapshot at record {records}" in daemon.log.read_text())
        daemon.kill()
    with running(*arguments, data=tmp_path) as daemon:
        assert [getattr(daemon.quota, method)(request) for method, request in calls] == answers
        assert daemon.admin.Credit(credit) == admin_pb2.CreditResponse(balance_quota=1050, repeated=True)
        assert standing(daemon, "a") == (1040, 100, 940)
        assert daemon.quota.Commit(commit(answers[0])).available_quota == 940
        daemon.cli("audit")


def test_a_forgotten_settlement_never_charges_again(price_file):
    with running("--prices", price_file, "--remembered-settlements", 2) as daemon:
        account = daemon.create("a", 1000)
        holds = [daemon.quota.Reserve(reserve(account)) for _ in range(3)]
        answers = [daemon.quota.Commit(commit(hold)) for hold in holds]
        refusal = refusal_of(daemon.quota.Commit, commit(holds[0]))
        assert (refusal.code, refusal.reason) == (grpc.StatusCode.FAILED_PRECONDITION, "ALREADY_SETTLED")
        assert daemon.quota.Commit(commit(holds[1])) == answers[1]
        assert standing(daemon, account) == (700, 0, 700)


def test_past_the_late_commit_window_it_is_too_old_to_tell(price_file):
    with running(
        "--prices", price_file, "--hold-ttl", "1ms", "--late-commit", "1ms", "--max-reservations", 1
    ) as daemon:
        account = daemon.create("a", 1000)
        hold = daemon.quota.Reserve(reserve(account))
        another = quota_pb2.BatchRequest(operations=[{"reserve": reserve(account)}])
        eventually(lambda: daemon.quota.Batch(another).results[0].HasField("reserve"))
        assert refusal_of(daemon.quota.Commit, commit(hold)).reason == "RESERVATION_TOO_OLD"
        assert daemon.balance(account).balance_quota == 1000


def test_at_its_memory_cap_the_daemon_refuses_new_work_and_forgets_nothing(price_file):
    with running("--prices", price_file, "--max-reservations", 2, "--max-charge-ids", 1) as daemon:
        account = daemon.create("a", 1000)
        holds = [daemon.quota.Reserve(reserve(account, request_id=request_id)) for request_id in "ab"]
        charged = daemon.quota.Charge(charge(account, "c"))
        for method, request in [(daemon.quota.Reserve, reserve(account)), (daemon.quota.Charge, charge(account, "d"))]:
            refusal = refusal_of(method, request)
            assert (refusal.code, refusal.reason) == (grpc.StatusCode.UNAVAILABLE, "OVERLOADED")
        assert daemon.quota.Reserve(reserve(account, request_id="a")) == holds[0]
        assert daemon.quota.Charge(charge(account, "c")) == charged
        daemon.quota.Commit(commit(holds[0]))
        daemon.quota.Release(release(holds[1]))
        assert daemon.quota.Reserve(reserve(account)).available_quota == 700
