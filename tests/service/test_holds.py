"""Reserve, Extend and expiry, through the real daemon on both listeners."""

import grpc
import pytest

from quotad.v1 import admin_pb2, quota_pb2
from tests.support.calls import commit, eventually, extend, release, reserve, standing, usage
from tests.support.daemon import refusal_of

BRIEFLY = {"nanos": 1_000_000}


def test_reserve_holds_the_priced_estimate(daemon, account):
    hold = daemon.quota.Reserve(reserve(account, 100, 50))
    assert (hold.held_quota, hold.available_quota, hold.max_output_tokens) == (200, 800, 50)
    assert standing(daemon, account) == (1000, 200, 800)


def test_the_last_point_can_be_held_and_no_more(daemon, account):
    daemon.quota.Reserve(reserve(account, 600))
    refusal = refusal_of(daemon.quota.Reserve, reserve(account, 401))
    assert (refusal.code, refusal.reason) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "INSUFFICIENT_QUOTA")
    assert refusal.metadata == {"account": account, "needed": "401", "held": "600", "available": "400"}
    assert daemon.quota.Reserve(reserve(account, 400)).available_quota == 0


def test_1000_concurrent_reserves_against_funds_for_100_admit_exactly_100(daemon, account):
    header = [("authorization", f"Bearer {daemon.token}")]
    channels = [grpc.insecure_channel(daemon.address, [("grpc.use_local_subchannel_pool", 1)]) for _ in range(8)]
    request = reserve(account, 10).SerializeToString()
    methods = [channel.unary_unary("/quotad.v1.QuotaService/Reserve") for channel in channels]
    calls = [methods[index % 8].future(request, metadata=header) for index in range(1000)]
    codes = [call.code() for call in calls]
    for channel in channels:
        channel.close()
    assert (codes.count(grpc.StatusCode.OK), codes.count(grpc.StatusCode.RESOURCE_EXHAUSTED)) == (100, 900)
    assert standing(daemon, account) == (1000, 1000, 0)


@pytest.mark.parametrize(("model", "tokens"), [("unit", 0), ("tiny", 1)])
def test_a_paid_model_holds_at_least_one_point(daemon, account, model, tokens):
    assert daemon.quota.Reserve(reserve(account, tokens, model=model)).held_quota == 1


def test_a_free_model_is_admitted_even_in_debt(daemon, account):
    daemon.quota.Commit(commit(daemon.quota.Reserve(reserve(account)), 5000))
    assert daemon.quota.Reserve(reserve(account, 10**9, model="free")).held_quota == 0


def test_a_fixed_price_needs_no_estimate(daemon):
    account = daemon.create("images", 10**6)
    assert daemon.quota.Reserve(quota_pb2.ReserveRequest(account=account, model="image")).held_quota == 60_000


def test_an_empty_group_is_the_accounts_own(daemon):
    account = daemon.create("discounted", 1000, group="half")
    assert daemon.quota.Reserve(reserve(account)).held_quota == 50
    assert daemon.quota.Reserve(reserve(account, group="default")).held_quota == 100


def test_a_retried_reserve_gets_its_first_answer_whatever_the_order_of_its_tags(daemon, account):
    def encoded(*keys):
        parts = [reserve(account, request_id="r"), *(quota_pb2.ReserveRequest(tags={key: "v"}) for key in keys)]
        return b"".join(part.SerializeToString() for part in parts)

    with grpc.insecure_channel(daemon.address) as channel:
        method = channel.unary_unary("/quotad.v1.QuotaService/Reserve")
        header = [("authorization", f"Bearer {daemon.token}")]
        first = method(encoded("a", "b"), metadata=header)
        daemon.quota.Reserve(reserve(account))
        assert method(encoded("b", "a"), metadata=header) == first
    assert standing(daemon, account) == (1000, 200, 800)


def test_a_request_id_with_other_content_conflicts_on_the_same_account_only(daemon, account):
    daemon.quota.Reserve(reserve(account, request_id="r"))
    refusal = refusal_of(daemon.quota.Reserve, reserve(account, 101, request_id="r"))
    assert (refusal.code, refusal.reason) == (grpc.StatusCode.ALREADY_EXISTS, "REQUEST_CONFLICT")
    assert daemon.quota.Reserve(reserve(daemon.create(account + "2", 500), 101, request_id="r")).held_quota == 101


def test_a_refusal_does_not_use_up_its_id(daemon, account):
    request = reserve(account, 1500, request_id="r")
    refusal_of(daemon.quota.Reserve, request)
    daemon.admin.Credit(admin_pb2.CreditRequest(id="top-up", account=account, quota=500))
    assert daemon.quota.Reserve(request).held_quota == 1500


def test_an_unsettled_hold_frees_itself_and_can_still_be_committed(daemon, account):
    hold = daemon.quota.Reserve(reserve(account, ttl=BRIEFLY))
    eventually(lambda: standing(daemon, account) == (1000, 0, 1000))
    assert refusal_of(daemon.quota.Extend, extend(hold, ttl={"seconds": 60})).reason == "RESERVATION_EXPIRED"
    late = daemon.quota.Commit(commit(hold, 30))
    assert (late.charged_quota, late.adjustment_quota, late.marks) == (30, -70, ["late"])
    assert standing(daemon, account) == (970, 0, 970)


def test_an_operators_release_counts_as_expiry(daemon, account):
    hold = daemon.quota.Reserve(reserve(account, request_id="r", tags={"user": "u"}))
    [listed] = daemon.admin.ListReservations(admin_pb2.ListReservationsRequest(under=account)).reservations
    assert (listed.reservation_id, listed.request_id, listed.tags) == (hold.reservation_id, "r", {"user": "u"})
    assert listed.expire_time.seconds - listed.create_time.seconds == 600
    freed = daemon.admin.ExpireReservation(admin_pb2.ExpireReservationRequest(reservation_id=hold.reservation_id))
    assert (freed.released_quota, standing(daemon, account)) == (100, (1000, 0, 1000))
    assert daemon.quota.Commit(commit(hold)).charged_quota == 100


def test_extend_takes_totals_so_retries_in_any_order_are_harmless(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    first, second = extend(hold, estimate=usage(100, 100)), extend(hold, estimate=usage(100, 200))
    assert [daemon.quota.Extend(request).held_quota for request in (first, second, second, first)] == [300, *[500] * 3]
    assert standing(daemon, account) == (1000, 500, 500)


def test_extend_moves_the_expiry_later_only(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    later = daemon.quota.Extend(extend(hold, ttl={"seconds": 7 * 86_400})).expire_time
    assert daemon.quota.Extend(extend(hold, ttl=BRIEFLY)).expire_time == later
    [listed] = daemon.admin.ListReservations(admin_pb2.ListReservationsRequest(under=account)).reservations
    assert listed.expire_time.seconds - listed.create_time.seconds >= 7 * 86_400


def test_extend_to_another_model_prices_the_same_estimate_and_commit_follows(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    assert daemon.quota.Extend(extend(hold, model="tenfold")).held_quota == 1000
    assert daemon.quota.Commit(commit(hold, 10)).charged_quota == 100


def test_a_refused_extend_leaves_the_hold(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    assert refusal_of(daemon.quota.Extend, extend(hold, estimate=usage(1001))).reason == "INSUFFICIENT_QUOTA"
    assert refusal_of(daemon.quota.Extend, extend(hold, model="nope")).reason == "UNKNOWN_MODEL"
    assert daemon.quota.Release(release(hold)).released_quota == 100
    assert refusal_of(daemon.quota.Extend, extend(hold)).reason == "ALREADY_SETTLED"
