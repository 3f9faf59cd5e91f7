"""Each process dies or stops in the middle of a stream."""

import contextlib
import json
from http.client import IncompleteRead

import pytest

from benchmarks.envoy_stack import free_port, running_adapter
from tests.envoy.provider import STALL
from tests.envoy.site import COST, chat, customer_of, gateway_to, read_until
from tests.support import answers
from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.fleet import fleet_in
from tests.support.history import PRICES, found


@contextlib.contextmanager
def mid_stream(gateway, provider, customer):
    events = answers.chat_events()
    provider.stream(*events[:4], STALL, *events[4:])
    with gateway.sending(customer.key, chat(stream=True)) as sent, sent.getresponse() as response:
        read_until(response, b" four")
        yield response


def test_a_killed_adapter_lets_nothing_through_and_bills_when_it_is_back(daemon, provider, customer, tmp_path):
    with gateway_to(daemon, provider, tmp_path) as gateway:
        with mid_stream(gateway, provider, customer) as response:
            gateway.adapter.process.kill()
            with pytest.raises(IncompleteRead):
                response.read()
        assert (gateway.call(customer.key, chat()).status, len(provider.received)) == (500, 1)
        with running_adapter(daemon.address, daemon.token, tmp_path, port=gateway.adapter.port):
            owed = customer.paid()
            assert list(found(daemon, response.getheader("x-quotad-id")).marks) == ["estimated"]
            provider.answer(answers.CHAT)
            assert gateway.call(customer.key, chat()).status == 200
    assert 0 < owed == customer.paid() - COST
    assert list(tmp_path.glob("open-bills*")) == []


def test_a_stopping_adapter_lets_a_stream_finish(daemon, provider, customer, tmp_path):
    with gateway_to(daemon, provider, tmp_path, "--drain-time", "30s") as gateway:
        with mid_stream(gateway, provider, customer) as response:
            gateway.adapter.process.terminate()
            provider.resume.set()
            assert response.read().endswith(b"[DONE]\n\n")
        assert gateway.adapter.process.wait(30) == 0
    assert customer.paid() == COST


def test_a_killed_envoys_streams_are_billed(daemon, provider, customer, tmp_path):
    with gateway_to(daemon, provider, tmp_path) as gateway, mid_stream(gateway, provider, customer):
        gateway.envoy.process.kill()
        assert customer.paid() >= 20


def test_usage_outlasts_a_killed_daemon_and_a_killed_adapter(provider, tmp_path):
    (tmp_path / "prices.json").write_text(json.dumps(PRICES))
    flags = "--prices", tmp_path / "prices.json", "--listen", f"127.0.0.1:{free_port()}"
    with running(*flags, data=tmp_path / "data") as first, gateway_to(first, provider, tmp_path / "state") as gateway:
        customer = customer_of(first)
        with mid_stream(gateway, provider, customer) as response:
            first.kill()
            provider.resume.set()
            assert response.read().endswith(b"[DONE]\n\n")
        refused = gateway.call(customer.key, chat())
        assert (refused.refusal, len(provider.received)) == ((503, "billing_unavailable"), 1)
        gateway.adapter.process.kill()
        with running(*flags, data=tmp_path / "data") as customer.daemon:
            with running_adapter(first.address, first.token, tmp_path / "state"):
                assert customer.paid() == COST
            customer.daemon.cli("audit")


def test_keys_work_through_a_sidecar(provider, tmp_path):
    with fleet_in(tmp_path) as fleet, gateway_to(fleet.sidecar("one"), provider, tmp_path / "state") as gateway:
        customer = customer_of(fleet.authority)
        provider.answer(answers.CHAT)
        assert gateway.call(customer.key, chat()).status == 200
        assert gateway.call("qk_unknown", chat()).refusal == (401, "invalid_api_key")
        fleet.await_balance(customer.account, customer.credit - 120)
        fleet.authority.cli("key", "revoke", customer.key_name)
        eventually(lambda: gateway.call(customer.key, None, "/quotad/balance").status == 401)
        assert gateway.call(customer.key, chat()).status == 401
