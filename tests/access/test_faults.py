"""Admin calls that once ended the process, or could keep it from starting."""

import grpc
import pytest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from fuzz.scene import Scene
from quotad.admin.accounts import update_account
from quotad.admin.actor import Actor
from quotad.journal.v1.journal_pb2 import AccountCreated, Record
from quotad.ledger.commands.periods import period_end_ms
from quotad.v1.account_pb2 import AccountRules, Period
from quotad.v1.admin_pb2 import UpdateAccountRequest
from tests.support.access import ADMIN_SERVICE, QUOTA_SERVICE, Client, new_account, new_rules, unique


def daily(zone):
    return {"unit": "PERIOD_UNIT_DAY", "time_zone": zone}


def test_a_quote_nested_too_deep_is_refused_on_the_admin_port(site):
    usage = {}
    for _ in range(9):
        usage = {"other_models": [{"usage": usage}]}
    viewer = site.client("viewer", account=site.admin.create(unique()))
    on_admin_port = Client({QUOTA_SERVICE: site.channels[ADMIN_SERVICE]}, viewer.secret)
    assert on_admin_port.refusal("Quote", model="unit", usage=usage).reason == "MALFORMED_MESSAGE"


@pytest.mark.parametrize("zone", ["__init__/x", "localtime", "posixrules", "right/UTC", "Europe", "../etc"])
def test_only_a_zone_that_every_host_has_is_accepted(site, zone):
    budgets = {"b": {"limit_quota": 1, "period": daily(zone)}}
    grant = {"id": "g", "quota": 1, "renewal": daily(zone)}
    assert "unknown time zone" in site.admin.refusal("CreateAccounts", **new_account(unique(), budgets=budgets)).message
    assert (
        "unknown time zone"
        in site.admin.refusal("CreateGrant", account=site.admin.create(unique()), grant=grant).message
    )


def test_a_stored_zone_that_the_host_lacks_rolls_over_in_utc_and_blocks_no_change():
    period, actor = Period(**daily("elsewhere")), Actor(Scene().ledger, "test")
    assert period_end_ms(period.SerializeToString(), 1000) == 86_400_000
    rules = AccountRules(budgets={"b": {"limit_quota": 1, "period": period}}).SerializeToString()
    actor.emit([Record(account_created=AccountCreated(name="old", rules=rules))])
    assert update_account(actor, UpdateAccountRequest(**new_rules("old", disabled=True))).account.rules.disabled


def test_the_admin_port_has_reflection_for_a_live_token(site):
    reflect = ServerReflectionStub(site.channels[ADMIN_SERVICE]).ServerReflectionInfo
    asked = [ServerReflectionRequest(file_containing_symbol="quotad.v1.AdminService.Credit")]
    [found] = reflect(iter(asked), metadata=[("authorization", f"Bearer {site.client('viewer').secret}")])
    assert b"quotad/v1/admin.proto" in found.file_descriptor_response.file_descriptor_proto[0]
    with pytest.raises(grpc.RpcError) as raised:
        list(reflect(iter(asked)))
    assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
