"""Customers' API keys."""

import contextlib
import hashlib
import json

import pytest

from quotad.v1.key_pb2 import ResolveKeyRequest
from tests.support.access import serving, unique
from tests.support.calls import eventually
from tests.support.daemon import run_cli
from tests.support.postgres import Cluster, is_serving


def digest(secret):
    return hashlib.sha256(secret.encode()).digest()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("keys")) as site:
        yield site


@pytest.fixture
def owner(site):
    return site.admin.create(unique(), 1000)


def test_a_key_is_made_listed_and_revoked(site, owner):
    cli = site.daemon.cli
    secret = cli("key", "create", owner, "--name", "ci", "--spend", "300", "--allow-model", "unit").stdout.strip()
    standing = site.admin.ResolveKey(secret_sha256=digest(secret))
    assert (standing.account, standing.available_quota, standing.rules.allowed_models) == (f"{owner}/ci", 300, ["unit"])
    assert not any(secret.encode() in path.read_bytes() for path in site.daemon.data.rglob("*") if path.is_file())
    assert secret not in cli("key", "revoke", secret, status=1).stderr
    cli("key", "revoke", owner, status=1)
    cli("key", "revoke", f"{owner}/ci", "--reason", "leaked")
    last = site.admin.finish("ListChanges", under=owner)[-1].changes[-1]
    assert (last.action, last.detail) == ("revoke key", f"ends {secret[-4:]}: leaked")
    assert cli("key", "list", owner).stdout.splitlines()[1].split()[:3] == [f"{owner}/ci", secret[-4:], "revoked"]
    assert site.admin.refusal("ResolveKey", secret_sha256=digest(secret)).reason == "ACCOUNT_CLOSED"


@pytest.mark.parametrize(
    ("rules", "reason"),
    [({"disabled": True}, "ACCOUNT_DISABLED"), ({"expire_time": {"seconds": 1}}, "ACCOUNT_EXPIRED")],
)
def test_a_key_stops_with_its_owner_even_in_shadow_mode(site, owner, rules, reason):
    secret = site.admin.CreateKey(account={"parent": owner}).secret
    site.admin.update(owner, shadow=True, **rules)
    assert site.admin.refusal("ResolveKey", secret_sha256=digest(secret)).reason == reason


def test_an_accounts_token_needs_the_permission_and_keeps_to_its_subtree(site, owner):
    other = site.admin.CreateKey(account={"parent": site.admin.create(unique())})
    assert site.client("accounts").refusal("CreateKey", account={"parent": owner}).reason == "ROLE_NOT_ALLOWED"
    shop = site.client("accounts", creates_keys=True, account=owner)
    key = shop.CreateKey(account={"parent": owner}).key
    assert list(shop.ListKeys().keys) == [key]
    funded = {"parent": owner, "wallet": True, "opening_quota": 1}
    assert shop.refusal("CreateKey", account=funded).reason == "DAILY_QUOTA_EXCEEDED"
    assert shop.refusal("CreateKey", account={"parent": other.key.owner}).reason == "TOKEN_CONFINED"
    assert shop.refusal("RevokeKey", name=other.key.name).reason == "UNKNOWN_KEY"
    assert shop.RevokeKey(name=key.name).key.stopped_reason == "ACCOUNT_CLOSED"
    confined = site.client("gateway", account=owner)
    assert confined.refusal("ResolveKey", secret_sha256=digest(other.secret)).reason == "UNKNOWN_KEY"


def test_an_import_can_be_repeated_and_never_moves_or_revives_a_key(site, owner, tmp_path):
    secret, file = f"sk-{owner:x<30}", tmp_path / "keys.csv"
    file.write_bytes(f"\ufeffAccount;Key;Name\r\n{owner};{secret};old\r\n".encode())
    assert site.daemon.cli_json("key", "import", file) == {"added": 1, "known": 0}
    assert site.admin.ResolveKey(secret_sha256=digest(secret)).account == f"{owner}/old"
    site.admin.RevokeKey(name=f"{owner}/old")
    assert site.daemon.cli_json("key", "import", file) == {"added": 0, "known": 1}
    assert site.admin.refusal("ResolveKey", secret_sha256=digest(secret)).reason == "ACCOUNT_CLOSED"
    for name, hashed in [("new", secret), ("old", "another")]:
        key = {"name": f"{owner}/{name}", "owner": owner, "secret_sha256": digest(hashed)}
        assert site.admin.refusal("ImportKeys", keys=[key]).reason == "KEY_EXISTS"
    file.write_text(f"account,key\n{owner},sk-abcd**********wxyz\n")
    refused = site.daemon.cli("key", "import", file, status=1).stderr
    assert ("masked" in refused, "wxyz" in refused) == (True, False)


def test_newapis_keys_go_on_its_tokens_accounts(site, tmp_path):
    files = tmp_path / "users.json", tmp_path / "tokens.json"
    files[0].write_text(json.dumps([{"id": 2, "username": "wei", "quota": 900}]))
    token = {"user_id": 2, "remain_quota": 70, "unlimited_quota": False}
    files[1].write_text(
        json.dumps(
            [{**token, "id": 1, "key": "K" * 48}, {**token, "id": 2, "key": "D" * 48, "deleted_at": "2026-01-02"}]
        )
    )
    assert 'unknown account "new-api:2/1"' in site.daemon.cli("key", "import", *files, status=1).stderr
    site.daemon.cli("account", "import", *files, "--yes")
    assert site.daemon.cli_json("key", "import", *files)["added"] == 1
    standing = site.admin.ResolveKey(secret_sha256=digest("sk-" + "K" * 48))
    assert (standing.account, standing.available_quota) == ("new-api:2/1", 70)


def test_keys_outlast_a_takeover_on_postgresql(postgres, tmp_path):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack, tmp_path, postgres.url(postgres.new_schema()))
        first, second = cluster.start("first"), cluster.start("second")
        secret = run_cli("key", "create", first.create("acme", 5), "--data", first.data).stdout.strip()
        first.cli("handover", "--store", cluster.url)
        eventually(lambda: is_serving(second))
        assert second.quota.ResolveKey(ResolveKeyRequest(secret_sha256=digest(secret))).available_quota == 5
