"""Commit, Release, Charge, Quote and Batch, through the real daemon on both listeners."""

import grpc

from quotad.v1 import admin_pb2, quota_pb2
from tests.support.calls import charge, commit, extend, release, reserve, standing, usage
from tests.support.daemon import refusal_of


def test_commit_charges_the_real_usage_and_frees_the_hold(daemon, account):
    charged = daemon.quota.Commit(commit(daemon.quota.Reserve(reserve(account, 100, 100)), 100, 20))
    assert (charged.charged_quota, charged.adjustment_quota, charged.available_quota) == (140, -160, 860)
    assert standing(daemon, account) == (860, 0, 860)


def test_commit_books_the_whole_cost_into_debt_on_a_disabled_account(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    daemon.admin.UpdateAccount(
        admin_pb2.UpdateAccountRequest(account=account, rules={"disabled": True}, update_mask={"paths": ["disabled"]})
    )
    refusal = refusal_of(daemon.quota.Reserve, reserve(account))
    assert (refusal.code, refusal.reason) == (grpc.StatusCode.FAILED_PRECONDITION, "ACCOUNT_DISABLED")
    assert daemon.quota.Commit(commit(hold, 1500)).adjustment_quota == 1400
    assert standing(daemon, account) == (-500, 0, -500)


def test_commit_may_name_the_model_and_group_that_ran(daemon, account):
    hold = daemon.quota.Reserve(reserve(account, model="free"))
    assert daemon.quota.Commit(commit(hold, 100, model="tenfold", group="half")).charged_quota == 500


def test_a_commit_that_cannot_be_priced_is_logged_and_can_be_sent_again(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    assert refusal_of(daemon.quota.Commit, commit(hold, model="new\nline")).reason == "UNKNOWN_MODEL"
    [line] = [line for line in daemon.log.read_text().splitlines() if hold.reservation_id in line]
    assert "new\\nline" in line
    assert daemon.quota.Commit(commit(hold)).charged_quota == 100


def test_a_reservation_settles_once(daemon, account):
    committed, released = (daemon.quota.Reserve(reserve(account)) for _ in range(2))
    first_commit, first_release = daemon.quota.Commit(commit(committed)), daemon.quota.Release(release(released))
    assert daemon.quota.Commit(commit(committed)) == first_commit
    assert daemon.quota.Release(release(released)) == first_release
    for method, request in [
        (daemon.quota.Commit, commit(committed, 99)),
        (daemon.quota.Release, release(committed)),
        (daemon.quota.Commit, commit(released)),
    ]:
        refusal = refusal_of(method, request)
        assert (refusal.code, refusal.reason) == (grpc.StatusCode.ALREADY_EXISTS, "SETTLEMENT_CONFLICT")
    assert standing(daemon, account) == (900, 0, 900)


def test_commit_charge_and_quote_give_the_same_lines_also_on_a_retry(daemon, account):
    quoted = daemon.quota.Quote(quota_pb2.QuoteRequest(model="unit", usage=usage(100)))
    hold = daemon.quota.Reserve(reserve(account))
    assert not daemon.quota.Commit(commit(hold)).HasField("itemisation")
    assert daemon.quota.Commit(commit(hold, itemise=True)).itemisation == quoted.itemisation
    assert daemon.quota.Charge(charge(account, "c", itemise=True)).itemisation == quoted.itemisation
    assert (quoted.quota, quoted.itemisation.price_version, len(quoted.itemisation.lines)) == (100, 1, 2)


def test_quote_uses_the_accounts_group_and_changes_nothing(daemon):
    account = daemon.create("quoted", 10, group="half")
    assert daemon.quota.Quote(quota_pb2.QuoteRequest(model="unit", usage=usage(100), account=account)).quota == 50
    assert standing(daemon, account) == (10, 0, 10)


def test_a_charge_is_booked_once_even_into_debt(daemon, account):
    first = daemon.quota.Charge(charge(account, "c", 1200))
    assert (first.charged_quota, first.available_quota) == (1200, -200)
    assert daemon.quota.Charge(charge(account, "c", 1200)) == first
    assert refusal_of(daemon.quota.Charge, charge(account, "c", 1)).reason == "REQUEST_CONFLICT"
    assert standing(daemon, account) == (-200, 0, -200)


def test_a_flat_charge_ignores_the_group_ratio(daemon):
    account = daemon.create("flat", 100, group="half")
    fee = quota_pb2.ChargeRequest(request_id="c", account=account, flat={"quota": 30, "label": "storage"})
    assert daemon.quota.Charge(fee).available_quota == 70


def test_usage_after_a_release_can_be_charged_under_the_same_id(daemon, account):
    hold = daemon.quota.Reserve(reserve(account, request_id="r"))
    assert refusal_of(daemon.quota.Charge, charge(account, "r")).reason == "REQUEST_CONFLICT"
    daemon.quota.Release(release(hold))
    assert daemon.quota.Charge(charge(account, "r")).available_quota == 900


def test_a_batch_runs_in_order_and_each_operation_fails_alone(daemon, account):
    first, second = (daemon.quota.Reserve(reserve(account, 500)) for _ in range(2))
    operations = [
        {"reserve": reserve(account, 300)},
        {"release": release(first)},
        {"reserve": reserve(account, 300)},
        {},
        {"extend": extend(second, estimate=usage(700))},
        {"commit": commit(second, 10)},
        {"charge": charge(account, "c", 5)},
    ]
    results = daemon.quota.Batch(quota_pb2.BatchRequest(operations=operations)).results
    kinds = ["status", "release", "reserve", "status", "extend", "commit", "charge"]
    assert [result.WhichOneof("response") for result in results] == kinds
    refused = results[0].status
    assert (refused.code, refused.reason, refused.metadata["needed"]) == (8, "INSUFFICIENT_QUOTA", "300")
    assert standing(daemon, account) == (985, 300, 685)


def test_the_largest_batch_runs_and_a_larger_one_changes_nothing(daemon):
    account = daemon.create("batched", 10**6)
    operations = [{"charge": charge(account, str(index), 1, itemise=True)} for index in range(8193)]
    assert refusal_of(daemon.quota.Batch, quota_pb2.BatchRequest(operations=operations)).reason == "INVALID_FIELD"
    assert len(daemon.quota.Batch(quota_pb2.BatchRequest(operations=operations[1:])).results) == 8192
    assert daemon.balance(account).balance_quota == 10**6 - 8192
