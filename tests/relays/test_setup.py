"""Settings that are wrong, and the files in clients/ that users copy."""

import contextlib
import json
import subprocess

import grpc
import pytest
import trustme

from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from tests.client.relay import relay_to
from tests.relays.gateway import PLAIN_COST, Authority, Gateway, openai
from tests.support.calls import commit, reserve
from tests.support.relays import CLIENTS, build, environment

EXAMPLE = json.loads((CLIENTS / "relay.example.json").read_text())


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Authority(stack, tmp_path_factory.mktemp("tls"), tls=True)


@pytest.mark.parametrize(
    ("settings", "variables", "cause"),
    [
        (EXAMPLE, {}, "QUOTAD_TOKEN"),
        (EXAMPLE, {"QUOTAD_TOKEN_FILE": "absent.token"}, "absent.token"),
        (EXAMPLE | {"fallback": {}}, {"QUOTAD_TOKEN": "any"}, 'unknown field "fallback"'),
        (EXAMPLE | {"upstream": "api.example/v1"}, {"QUOTAD_TOKEN": "any"}, "upstream must be an http"),
        ({}, {"QUOTAD_TOKEN": "any"}, "upstream and keys"),
    ],
)
def test_a_relay_that_cannot_work_does_not_start(language, tmp_path, settings, variables, cause):
    (tmp_path / "relay.json").write_text(json.dumps(settings))
    command = [*build(language), "relay.json"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(variables), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert cause in done.stderr


def test_the_servers_name_may_differ_from_its_address(stack, language, secure, upstream):
    caller = Gateway(stack, language, secure, upstream, {"QUOTAD_CLIENT_SERVER_NAME": "quotad.example"}).caller()
    caller.chat(upstream.plan())
    assert caller.spent() == PLAIN_COST


@pytest.mark.parametrize("fault", ["QUOTAD_CLIENT_CA", "QUOTAD_CLIENT_SERVER_NAME", "QUOTAD_TOKEN"])
def test_a_wrong_certificate_or_token_fails_closed(stack, language, secure, upstream, tmp_path, fault):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    variables = {fault: tmp_path / "other.pem" if fault == "QUOTAD_CLIENT_CA" else "wrong.example"}
    caller = Gateway(stack, language, secure, upstream, variables, billing_timeout_ms=500).caller()
    prompt = upstream.plan()
    with pytest.raises(openai.InternalServerError, match="billing is unavailable"):
        caller.chat(prompt)
    assert (upstream.calls(prompt), caller.spent()) == ([], 0)


def test_the_service_config_retries_a_commit_but_not_a_reserve(stack, tmp_path):
    daemon = Authority(stack, tmp_path).daemon
    account, lossy = daemon.create("alice", 1000), stack.enter_context(relay_to(daemon))
    options = [("grpc.service_config", (CLIENTS / "service-config.json").read_text())]
    quota = QuotaServiceStub(stack.enter_context(grpc.insecure_channel(lossy.address, options)))
    token = [("authorization", f"Bearer {daemon.token}")]
    lossy.answers_to_lose = 3
    with pytest.raises(grpc.RpcError, match="the connection broke"):
        quota.Reserve(reserve(account), metadata=token)
    assert quota.Commit(commit(daemon.quota.Reserve(reserve(account))), metadata=token).charged_quota == 100
    assert lossy.methods == ["Reserve", "Commit", "Commit", "Commit"]
