"""Every RPC, with every role and with none."""

import queue
import re
from pathlib import Path

import grpc
import pytest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from quotad.v1.token_pb2 import Role
from tests.support.access import QUOTA_SERVICE, RPCS, Client, serving, unique

# The roles that may call each RPC, and whether they still may with a confined token.
ALLOWED = {
    "Reserve": ("gateway node admin", True),
    "Commit": ("gateway node admin", True),
    "Release": ("gateway node admin", True),
    "Extend": ("gateway node admin", True),
    "Charge": ("gateway node admin", True),
    "Batch": ("gateway node admin", True),
    "Quote": ("gateway node accounts viewer admin", True),
    "GetBalance": ("gateway node accounts viewer admin", True),
    "GetLedger": ("gateway node accounts viewer admin", True),
    "CreateAccounts": ("accounts admin", True),
    "ImportAccounts": ("admin", False),
    "ExportAccounts": ("viewer admin", False),
    "GetAccount": ("accounts viewer admin", True),
    "ListAccounts": ("accounts viewer admin", True),
    "FindAccounts": ("accounts viewer admin", True),
    "GetLabels": ("accounts viewer admin", True),
    "SetPlan": ("admin", False),
    "ListPlans": ("accounts viewer admin", True),
    "DeletePlan": ("admin", False),
    "UpdateAccount": ("accounts admin", True),
    "SetAccountTemplate": ("admin", False),
    "GetAccountTemplate": ("viewer admin", False),
    "Credit": ("accounts admin", True),
    "Debit": ("accounts admin", True),
    "CreateGrant": ("accounts admin", True),
    "CancelGrant": ("accounts admin", True),
    "Refund": ("accounts admin", True),
    "ListReservations": ("accounts viewer admin", True),
    "ExpireReservation": ("admin", True),
    "WatchAlerts": ("accounts viewer admin", True),
    "CreateWebhook": ("admin", False),
    "ListWebhooks": ("admin", False),
    "DeleteWebhook": ("admin", False),
    "SetPrices": ("admin", False),
    "GetPrices": ("viewer admin", True),
    "ListPriceVersions": ("viewer admin", False),
    "GetCurrency": ("accounts viewer admin", True),
    "ListNodes": ("viewer admin", False),
    "DrainNode": ("admin", False),
    "RetireNode": ("admin", False),
    "ResolveKey": ("gateway node admin", True),
    "CreateKey": ("accounts admin", True),
    "ImportKeys": ("admin", False),
    "ListKeys": ("accounts viewer admin", True),
    "RevokeKey": ("accounts admin", True),
    "CreateToken": ("admin", False),
    "ListTokens": ("admin", False),
    "RevokeToken": ("admin", False),
    "ListChanges": ("admin", False),
    "ListReceipts": ("viewer admin", True),
    "FindReceipts": ("viewer admin", True),
    "ReportUsage": ("viewer admin", True),
    "GetStatement": ("viewer admin", True),
    "ListStatements": ("viewer admin", True),
    "Recost": ("admin", False),
    "GetHistoryStatus": ("viewer admin", True),
    "RebuildHistory": ("admin", False),
    "Reprice": ("admin", False),
}
FIELDS = {"WatchAlerts": {"past_only": True}}  # Other requests are empty: the role is checked before the content.
ROLES = [name.removeprefix("ROLE_").lower() for name, number in Role.items() if number]
DENIALS = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED)


@pytest.fixture(scope="module", params=["native", "grpcio"])
def site(request, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("roles"), "--listener", request.param) as site:
        yield site


def denial(client, method):
    """The code and reason with which the caller is turned away, or None if the command itself ran."""
    try:
        client.finish(method, **FIELDS.get(method, {}))
    except grpc.RpcError:
        refusal = client.refusal(method, **FIELDS.get(method, {}))
        return (refusal.code, refusal.reason) if refusal.code in DENIALS else None
    return None


def test_the_table_has_every_rpc():
    assert set(ALLOWED) == set(RPCS)


def test_the_manual_has_every_rpc():
    page = (Path(__file__).parents[2] / "docs/operate/security.md").read_text()
    assert set(RPCS) - set(re.findall(r"\w+", page)) == set()


@pytest.mark.parametrize("role", ROLES)
def test_a_role_may_call_only_its_own_rpcs(site, role):
    client = site.client(role)
    denied = (grpc.StatusCode.PERMISSION_DENIED, "ROLE_NOT_ALLOWED")
    expected = {method: None if role in roles.split() else denied for method, (roles, _) in ALLOWED.items()}
    assert {method: denial(client, method) for method in RPCS} == expected


@pytest.mark.parametrize("role", [role for role in ROLES if role != "node"])
def test_a_confined_token_may_not_call_what_concerns_the_whole_ledger(site, role):
    client = site.client(role, account=site.admin.create(unique()))
    for method, (roles, confinable) in ALLOWED.items():
        reason = "ROLE_NOT_ALLOWED" if role not in roles.split() else None if confinable else "TOKEN_CONFINED"
        assert denial(client, method) == (reason and (grpc.StatusCode.PERMISSION_DENIED, reason)), method


@pytest.mark.parametrize("kind", ["none", "wrong", "revoked"])
def test_nothing_is_served_without_a_live_token(site, kind):
    client = Client(site.channels, "qd_wrong" if kind == "wrong" else None)
    if kind == "revoked":
        client = site.client("admin")
        assert denial(client, "GetBalance") is denial(client, "ListTokens") is None
        site.admin.RevokeToken(name=client.name)
    assert {denial(client, method) for method in RPCS} == {(grpc.StatusCode.UNAUTHENTICATED, "INVALID_TOKEN")}


def test_an_open_reflection_stream_answers_no_more_once_its_token_is_revoked(site):
    client, requests = site.client("viewer"), queue.SimpleQueue()
    stream = ServerReflectionStub(site.channels[QUOTA_SERVICE]).ServerReflectionInfo(
        iter(requests.get, None), metadata=[("authorization", f"Bearer {client.secret}")], timeout=30
    )
    requests.put(ServerReflectionRequest(list_services=""))
    assert next(stream).list_services_response.service
    site.admin.RevokeToken(name=client.name)
    requests.put(ServerReflectionRequest(list_services=""))
    with pytest.raises(grpc.RpcError) as ended:
        next(stream)
    requests.put(None)
    assert ended.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_gateway_cannot_make_money_by_charging_less_than_nothing(site):
    gateway, account = site.client("gateway"), site.admin.create(unique(), 100)
    charge = {"request_id": "r", "account": account}
    assert gateway.refusal("Charge", **charge, flat={"quota": -5, "label": "x"}).reason == "INVALID_FIELD"
    assert gateway.refusal("Charge", **charge, model="unit", usage={"input_tokens": -5}).reason == "INVALID_USAGE"
    assert gateway.GetBalance(account=account).balance_quota == 100
