"""Other ways to find the account, gateways behind Envoy, observing, and mistakes in setting up."""

import base64
import hashlib
import hmac
import json
import re
from urllib.request import urlopen

import grpc
import pytest
import trustme

from benchmarks.envoy_stack import full_duplex, processor_in, running_adapter
from quotad.envoy.connection import METHOD
from tests.envoy.site import COST, chat, gateway_to
from tests.support import answers
from tests.support.calls import eventually
from tests.support.daemon import run_cli, running
from tests.support.history import found

JWT_SECRET = b"s" * 32
ISSUED = "A" * 48


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def jwt(**claims):
    signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return f"{signed}.{encoded(hmac.digest(JWT_SECRET, signed.encode(), hashlib.sha256))}"


def first_filter(name, kind, **settings):
    config = {"@type": f"type.googleapis.com/envoy.extensions.filters.http.{name}.v3.{kind}", **settings}
    return lambda manager: manager["http_filters"].insert(
        0, {"name": f"envoy.filters.http.{name}", "typed_config": config}
    )


def to_a_gateway(manager):
    for route in manager["route_config"]["virtual_hosts"][0]["routes"]:
        del route["request_headers_to_add"]


def test_the_account_can_be_a_claim(daemon, provider, customer, tmp_path):
    keys = json.dumps({"keys": [{"kty": "oct", "alg": "HS256", "k": encoded(JWT_SECRET)}]})
    verify = first_filter(
        "jwt_authn",
        "JwtAuthentication",
        providers={"login": {"local_jwks": {"inline_string": keys}, "payload_in_metadata": "login"}},
        rules=[{"match": {"prefix": "/"}, "requires": {"provider_name": "login"}}],
    )
    with gateway_to(daemon, provider, tmp_path, "--account-claim", "org", edits=[verify]) as gateway:
        provider.answer(answers.CHAT)
        assert gateway.call(jwt(org=customer.account), chat()).status == 200
        assert gateway.call(jwt(sub=customer.account), chat()).refusal == (401, "no_account")
        assert gateway.call(jwt(org="nobody"), chat()).refusal == (403, "unknown_account")
    assert customer.paid() == COST


def test_the_account_can_be_a_header_that_envoy_sets(daemon, provider, customer, tmp_path):
    verify = first_filter(
        "api_key_auth",
        "ApiKeyAuth",
        credentials=[{"key": "k", "client": customer.account}],
        key_sources=[{"header": "authorization"}],
        forwarding={"header": "x-account"},
    )
    with gateway_to(daemon, provider, tmp_path, "--account-header", "X-Account", edits=[verify]) as gateway:
        provider.answer(answers.CHAT)
        assert gateway.call("k", chat(), headers={"x-account": "someone-else"}).status == 200
    assert (customer.paid(), provider.received[0].headers.get("x-account")) == (COST, None)


def import_key(daemon, customer, secret, directory):
    (directory / "keys.csv").write_text(f"account,key\n{customer.account},{secret}\n")
    daemon.cli("key", "import", directory / "keys.csv")


def test_newapi_gets_its_own_keys_in_any_of_its_spellings(daemon, provider, customer, tmp_path):
    import_key(daemon, customer, f"sk-{ISSUED}", tmp_path)
    spellings = [f"sk-{ISSUED}", ISSUED, f"sk-{ISSUED}-7"]
    with gateway_to(daemon, provider, tmp_path, "--issuer", "new-api", edits=[to_a_gateway]) as gateway:
        for key in [*spellings, customer.key]:
            provider.answer(answers.CHAT)
            assert gateway.call(key, chat()).status == 200
        assert gateway.call(f"sk-other-{ISSUED}", chat()).status == 401
        assert gateway.call(ISSUED, chat(), headers={"mj-api-secret": "other"}).status == 401
    sent = [each.headers.get("authorization") for each in provider.received]
    assert (sent, customer.paid()) == ([*(f"Bearer {key}" for key in spellings), None], 4 * COST)


def test_observing_passes_everything_and_counts_what_it_missed(daemon, provider, customer, tmp_path):
    import_key(daemon, customer, key := "sk-" + "B" * 48, tmp_path)
    flags = "--observe", "--issuer", "new-api", "--metrics", "127.0.0.1:0"
    with gateway_to(daemon, provider, tmp_path, *flags, edits=[to_a_gateway, full_duplex]) as gateway:
        calls = [(key, chat(max_tokens=10**9)), ("sk-new", chat()), (key, b"{"), (key, chat(), "/v1/batches")]
        for _ in calls:
            provider.answer(answers.CHAT)
        billed, *others = [gateway.call(*call) for call in calls]
        assert [answer.json for answer in (billed, *others)] == [answers.CHAT] * 4
        metrics = "http://" + re.search(r"metrics are on (\S+)", gateway.adapter.log.read_text())[1]

        def unbilled():
            with urlopen(metrics) as page:
                return set(re.findall(r'outcome="unbilled",reason="(\w+)"} 1.0', page.read().decode()))

        eventually(lambda: unbilled() == {"invalid_api_key", "invalid_request", "unbillable_route"})
        eventually(lambda: customer.paid() == COST)
    assert (provider.received[0].json["max_tokens"], provider.received[2].body) == (10**9, b"{")
    assert found(daemon, billed.headers["x-quotad-id"]).account.startswith(customer.account)


def test_observing_does_not_wait_for_a_daemon_that_is_down(provider, tmp_path):
    with running() as daemon, gateway_to(daemon, provider, tmp_path, "--observe", "--issuer", "other") as gateway:
        daemon.kill()
        provider.answer(answers.CHAT)
        assert gateway.call("sk-any", chat()).json == answers.CHAT
        gateway.adapter.process.kill()


def test_an_envoy_that_would_not_send_bodies_is_refused(daemon, provider, customer, tmp_path):
    def no_bodies(manager):
        processor_in(manager)["processing_mode"]["response_body_mode"] = "NONE"

    with gateway_to(daemon, provider, tmp_path, edits=[no_bodies]) as gateway:
        assert (gateway.call(customer.key, chat()).status, provider.received) == (500, [])
        assert "FULL_DUPLEX_STREAMED" in gateway.adapter.log.read_text()


def test_an_envoy_that_trusts_its_callers_cannot_be_told_to_retry(daemon, provider, customer, tmp_path):
    def trusting(manager):
        manager["internal_address_config"] = {"cidr_ranges": [{"address_prefix": "127.0.0.1", "prefix_len": 32}]}

    with gateway_to(daemon, provider, tmp_path, edits=[trusting]) as gateway:
        assert gateway.call(customer.key, chat(), headers={"x-envoy-retry-on": "5xx"}).status == 400


def test_tls_admits_envoy_by_its_certificate(daemon, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := str(tmp_path / "both.pem"))
    flags = "--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", str(tmp_path / "ca.pem")

    def reply(*identity):
        credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity)
        with grpc.secure_channel(f"127.0.0.1:{adapter.port}", credentials) as channel:
            return list(channel.stream_stream(METHOD.decode())(iter([]), timeout=30))

    with running_adapter(daemon.address, daemon.token, tmp_path, *flags) as adapter:
        assert reply(issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()) == []
        with pytest.raises(grpc.RpcError):
            reply()


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--observe"], 2, "give --issuer"),
        (["--listen", "0.0.0.0:0"], 1, "beyond loopback"),
        (["--free", "/v1/files"], 1, "a method and a path"),
    ],
)
def test_a_mistake_is_named(flags, status, message, tmp_path):
    assert message in run_cli("envoy", *flags, status=status, cwd=tmp_path, env={"QUOTAD_TOKEN": "t"}).stderr
