"""Unary calls from a stock grpcio client, on both listeners."""

import contextlib
import random

import grpc
import pytest
from google.rpc import status_pb2
from grpc import StatusCode

from quotad.ledger.ledger import BrokenInvariant
from quotad.rpc import faults
from tests.wire.harness import BEARER, BREAK, ECHO, PAD, REFUSE, TOKEN, WAIT_S, eventually, reason_of

MESSAGE_LIMIT = 4 << 20


def failure(channel, path, request=b"", metadata=TOKEN, **settings):
    with pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary(path)(request, metadata=metadata, **{"timeout": WAIT_S, **settings})
    return raised.value


@pytest.mark.parametrize("size", [0, 1, 251, 252, 16379, 16380, 100_000, MESSAGE_LIMIT])
def test_a_message_of_any_size_goes_both_ways(channel, size):
    message = random.Random(size).randbytes(size)
    assert channel.unary_unary(ECHO)(message, metadata=TOKEN) == message


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests_are_accepted(channel, compression):
    message = b"abc" * 100_000
    assert channel.unary_unary(ECHO)(message, metadata=TOKEN, compression=compression) == message


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_a_message_past_the_limit_never_runs(served, channel, compression):
    error = failure(channel, ECHO, bytes(MESSAGE_LIMIT + 1), compression=compression)
    assert error.code() == StatusCode.RESOURCE_EXHAUSTED
    assert channel.unary_unary(ECHO)(b"next", metadata=TOKEN) == b"next"
    assert served.ran == [b"next"]


@pytest.mark.parametrize("message", ["plain", "a", "ab", " 100% größer\r\n\0日本 ", "%41", "é" * 512])
def test_a_refusal_arrives_with_its_message_and_details(channel, message):
    error = failure(channel, REFUSE, message.encode())
    status = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    assert (error.code(), error.details()) == (StatusCode.RESOURCE_EXHAUSTED, message)
    assert (status.code, status.message, reason_of(error)) == (8, message, "INSUFFICIENT_QUOTA")


@pytest.mark.parametrize("values", [[], ["Bearer wrong"], [""], [BEARER, "Bearer wrong"], ["Bearer wrong", BEARER]])
@pytest.mark.parametrize("size", [1, 1_000_000])
def test_a_call_needs_exactly_one_right_token(served, channel, values, size):
    error = failure(channel, ECHO, bytes(size), [("authorization", value) for value in values])
    assert (error.code(), reason_of(error)) == (StatusCode.UNAUTHENTICATED, "INVALID_TOKEN")
    assert served.ran == []


def test_revocation_is_immediate_on_an_open_connection(served, channel):
    assert channel.unary_unary(ECHO)(b"before", metadata=TOKEN) == b"before"
    served.authenticator.authorization = b"Bearer other"
    assert reason_of(failure(channel, ECHO)) == "INVALID_TOKEN"


def test_an_unknown_method_is_unimplemented(channel):
    error = failure(channel, "/no.Such/Method")
    assert (error.code(), error.details()) == (StatusCode.UNIMPLEMENTED, "unknown method '/no.Such/Method'")


@pytest.mark.parametrize("messages", [[], [b"one", b"two"]])
@pytest.mark.parametrize("kind", ["native"])  # grpcio runs the first of two, and ends a call of none by itself.
def test_a_unary_method_takes_exactly_one_message(served, channel, messages):
    with pytest.raises(grpc.RpcError) as raised:
        channel.stream_unary(ECHO)(iter(messages), metadata=TOKEN, timeout=WAIT_S)
    assert raised.value.code() == StatusCode.UNIMPLEMENTED
    assert served.ran == []


def test_headers_are_limited(served, channel):
    assert channel.unary_unary(ECHO)(b"fits", metadata=[*TOKEN, ("trace", "x" * 15_000)]) == b"fits"
    assert failure(channel, ECHO, metadata=[*TOKEN, ("trace", "x" * 17_000)]).code() == StatusCode.RESOURCE_EXHAUSTED
    assert served.ran == [b"fits"]


def test_more_calls_than_streams_all_get_their_own_answers(channel):
    echo = channel.unary_unary(ECHO)
    calls = [echo.future(b"%d" % number, metadata=TOKEN) for number in range(1500)]
    assert [call.result(WAIT_S) for call in calls] == [b"%d" % number for number in range(1500)]


@pytest.mark.parametrize(
    ("path", "metadata", "code"),
    [
        (ECHO, TOKEN, StatusCode.OK),
        (REFUSE, TOKEN, StatusCode.RESOURCE_EXHAUSTED),
        (ECHO, (), StatusCode.UNAUTHENTICATED),
    ],
)
def test_no_answer_comes_before_the_sync(served, channel, path, metadata, code):
    served.syncing = False
    call = channel.unary_unary(path).future(b"x", metadata=metadata)
    eventually(lambda: served.waiting)
    with pytest.raises(grpc.FutureTimeoutError):
        call.exception(0.1)
    served.sync()
    eventually(call.done)
    assert call.code() == code


def test_a_sync_releases_only_what_was_decided_before_it(served, channel):
    served.syncing = False
    first = channel.unary_unary(ECHO).future(b"first", metadata=TOKEN)
    eventually(lambda: len(served.waiting) == 1)
    second = channel.unary_unary(ECHO).future(b"second", metadata=TOKEN)
    eventually(lambda: len(served.waiting) == 2)
    served.sync(groups=1)
    assert first.result(WAIT_S) == b"first"
    with pytest.raises(grpc.FutureTimeoutError):
        second.result(0.1)


def test_a_deadline_during_a_slow_sync_spares_the_connection(served, channel):
    served.syncing = False
    assert failure(channel, ECHO, timeout=0.1).code() == StatusCode.DEADLINE_EXCEEDED
    served.sync()
    assert channel.unary_unary(ECHO)(b"next", metadata=TOKEN) == b"next"


def test_a_broken_invariant_is_reported_and_nothing_runs_after_it(served, channel):
    assert failure(channel, BREAK).code() == StatusCode.UNAVAILABLE
    assert failure(channel, ECHO).code() == StatusCode.UNAVAILABLE
    assert [type(error) for error in served.failures] == [BrokenInvariant]
    assert served.ran == []


def test_any_other_fault_ends_only_its_call_and_is_logged_once(served, channel, caplog, monkeypatch):
    monkeypatch.setattr(faults, "_logged_s", {})
    for _ in range(3):
        error = failure(channel, BREAK, b"lightly")
        assert (error.code(), reason_of(error)) == (StatusCode.INTERNAL, "INTERNAL")
    assert channel.unary_unary(ECHO)(b"next", metadata=TOKEN) == b"next"
    assert served.failures == []
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [ZeroDivisionError]
    caplog.clear()


def test_a_reply_may_be_larger_than_a_request(served):
    with served.channel(max_receive_message_length=-1) as channel:
        assert channel.unary_unary(PAD)(b"20000000", metadata=TOKEN) == bytes(20_000_000)


@pytest.mark.parametrize("turn_s", [1e-9, 0.001])
def test_large_and_small_calls_from_many_connections_take_turns(serve, turn_s):
    served, chance = serve(turn_s=turn_s), random.Random(1)
    with contextlib.ExitStack() as stack:
        echoes = [stack.enter_context(served.channel()).unary_unary(ECHO) for _ in range(6)]
        messages = [chance.randbytes(chance.choice([10, 1000, 700_000])) for _ in range(120)]
        calls = [chance.choice(echoes).future(message, metadata=TOKEN) for message in messages]
        assert all(call.result(WAIT_S) == message for call, message in zip(calls, messages, strict=True))
