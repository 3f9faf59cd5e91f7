"""provider_usage through a real daemon."""

import json

import grpc
import pytest

from quotad.v1 import provider_usage_pb2 as formats
from quotad.v1.quota_pb2 import BatchRequest, ChargeRequest, CommitRequest, QuoteRequest, ReserveRequest
from tests.support.daemon import refusal_of, running

PRICES = {
    "ModelRatio": {"main": 1, "advisor": 10},
    "CompletionRatio": {"main": 5, "advisor": 5},
    "CacheRatio": {"main": 0.1},
}
OPENING_QUOTA = 1_000_000


def provided(usage_format, document):
    return formats.ProviderUsage(format=usage_format, json=json.dumps(document))


ADVICE = {"type": "advisor_message", "model": "advisor", "input_tokens": 50, "output_tokens": 2}
COUNTS = {"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 40, "output_tokens": 20}
MESSAGE = provided(
    formats.USAGE_FORMAT_ANTHROPIC,
    {
        "content": [{"type": "text", "text": "a private answer"}],
        "usage": COUNTS | {"server_tool_use": {"web_search_requests": 1}, "iterations": [ADVICE]},
    },
)
# The tokens, one search at $10 a thousand, and the advisor.
MESSAGE_QUOTA = (100 + 100 + 50 + 100) + 5000 + (50 + 10) * 10


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    prices = tmp_path_factory.mktemp("prices") / "prices.json"
    prices.write_text(json.dumps(PRICES))
    with running("--prices", prices) as daemon:
        yield daemon


@pytest.fixture
def account(daemon, request):
    return daemon.create(request.node.originalname, OPENING_QUOTA)


def reserve(daemon, account):
    request = ReserveRequest(account=account, model="main", estimate={"input_tokens": 10})
    return daemon.quota.Reserve(request).reservation_id


def test_quote_commit_and_charge_agree_and_retries_are_safe(daemon, account):
    assert daemon.quota.Quote(QuoteRequest(model="main", provider_usage=MESSAGE)).quota == MESSAGE_QUOTA
    commit = CommitRequest(reservation_id=reserve(daemon, account), provider_usage=MESSAGE)
    charge = ChargeRequest(request_id="a", account=account, model="main", provider_usage=MESSAGE)
    for method, request in ((daemon.quota.Commit, commit), (daemon.quota.Charge, charge)):
        reply = method(request)
        assert (reply.charged_quota, reply.marks) == (MESSAGE_QUOTA, [])
        assert method(request) == reply
    assert daemon.balance(account).available_quota == OPENING_QUOTA - 2 * MESSAGE_QUOTA
    daemon.cli("audit")
    assert not any(b"a private answer" in path.read_bytes() for path in daemon.data.rglob("*") if path.is_file())


def test_contradictory_counts_are_booked_and_marked(daemon, account):
    usage = provided(formats.USAGE_FORMAT_OPENAI_CHAT, {"prompt_tokens": 100, "cached_tokens": 150})
    reply = daemon.quota.Commit(CommitRequest(reservation_id=reserve(daemon, account), provider_usage=usage))
    assert (reply.charged_quota, reply.marks) == (10, ["clamped"])
    assert daemon.quota.Quote(QuoteRequest(model="main", provider_usage=usage)).marks == ["clamped"]


def test_a_refused_commit_leaves_the_hold_and_can_be_sent_again(daemon, account):
    reservation_id = reserve(daemon, account)
    for usage_format, text, cause in [
        (formats.USAGE_FORMAT_UNSPECIFIED, MESSAGE.json, "format is not set"),
        (77, MESSAGE.json, "format 77"),
        (formats.USAGE_FORMAT_GEMINI, MESSAGE.json, "no promptTokenCount"),
        (formats.USAGE_FORMAT_ANTHROPIC, "", "empty"),
        (formats.USAGE_FORMAT_ANTHROPIC, MESSAGE.json[:-1], "truncated"),
        (formats.USAGE_FORMAT_ANTHROPIC, '{"a":' + "[" * 100_000, "nested too deeply"),
    ]:
        request = CommitRequest(reservation_id=reservation_id, provider_usage={"format": usage_format, "json": text})
        refusal = refusal_of(daemon.quota.Commit, request)
        assert (refusal.code, refusal.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "INVALID_USAGE")
        assert cause in refusal.message
    assert daemon.balance(account).held_quota == 10
    request = CommitRequest(reservation_id=reservation_id, provider_usage=MESSAGE)
    assert daemon.quota.Commit(request).charged_quota == MESSAGE_QUOTA


def test_an_unreadable_usage_fails_alone_in_a_batch(daemon, account):
    operations = [
        {"charge": {"request_id": str(index), "account": account, "model": "main", "provider_usage": usage}}
        for index, usage in enumerate([provided(formats.USAGE_FORMAT_COHERE, {}), MESSAGE])
    ]
    refused, charged = daemon.quota.Batch(BatchRequest(operations=operations)).results
    assert (refused.status.reason, charged.charge.charged_quota) == ("INVALID_USAGE", MESSAGE_QUOTA)
