"""Real sidecars keep to a session's cap, and follow an edit of a plan."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from quotad.v1.admin_pb2 import CreateAccountsRequest
from quotad.v1.plan_pb2 import SetPlanRequest
from tests.support.calls import commit, eventually, reserve
from tests.support.fleet import code_of, lease


def spend_session(sidecar):
    request, spent = reserve("alice", 7, session={"id": "run", "limit_quota": 700}), 0
    while True:
        try:
            hold = sidecar.quota.Reserve(request, timeout=30)
        except grpc.RpcError as error:
            assert 'session "run"' in error.details()
            return spent
        spent += sidecar.quota.Commit(commit(hold, 7), timeout=30).charged_quota


def test_leased_sidecars_hold_a_session_exactly_and_follow_a_plan(fleet):
    sidecars, admin = [fleet.sidecar(name) for name in ("east", "west")], fleet.authority.admin
    plan = {"name": "pro", "grant": {"quota": 10**6, "renewal": {"unit": "PERIOD_UNIT_MONTH"}}}
    admin.SetPlan(SetPlanRequest(plan=plan))
    admin.CreateAccounts(CreateAccountsRequest(accounts=[{"name": "alice", "rules": {"plan": "pro"}}]))
    for sidecar in sidecars:
        lease(sidecar, "alice")
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(spend_session, sidecars * 2)) == 700

    lease(sidecars[0], "alice")
    admin.SetPlan(SetPlanRequest(plan=plan | {"rules": {"allowed_models": ["free"]}}))
    eventually(lambda: code_of(sidecars[0].quota.Reserve, reserve("alice", 1)) == grpc.StatusCode.FAILED_PRECONDITION)
