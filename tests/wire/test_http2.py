"""The native listener, frame by frame."""

import base64
import gzip
import random
import zlib

import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import DataFrame, GoAwayFrame, HeadersFrame, PingFrame

from tests.wire.harness import REFUSE, WAIT_S, error_info, eventually
from tests.wire.raw_client import dial, prefixed, wait_until_closed

DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNIMPLEMENTED, INTERNAL, UNAUTHENTICATED = 4, 8, 12, 13, 16
HELLO = prefixed(b"hello")


@pytest.fixture
def kind():
    return "native"


@pytest.fixture
def client(served, connect):
    return connect(served)


def test_a_reply_is_headers_a_message_and_trailers(client):
    answer = client.call(HELLO)
    assert answer.header_blocks == [{":status": "200", "content-type": "application/grpc"}, {"grpc-status": "0"}]
    assert answer.body == HELLO


def test_a_refusal_is_trailers_only(client):
    [block] = client.call(prefixed(" 5% é ".encode()), REFUSE).header_blocks
    assert (block[":status"], block["grpc-status"], block["grpc-message"]) == ("200", "8", "%205%25 %C3%A9%20")
    assert error_info(base64.b64decode(block["grpc-status-details-bin"] + "==")).reason == "INSUFFICIENT_QUOTA"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({":method": "GET"}, "405"),
        ({":method": "HEAD"}, "405"),
        ({"content-type": "application/json"}, "415"),
        ({"content-type": "application/grpc-web"}, "415"),
        ({"content-type": None}, "415"),
        ({"content-type": "application/grpc+proto"}, "200"),
        ({"content-type": "application/grpc;charset=utf-8"}, "200"),
    ],
)
def test_what_is_not_grpc_gets_an_http_error(served, client, headers, status):
    assert client.call(HELLO, headers=headers).header_blocks[0][":status"] == status
    assert bool(served.ran) == (status == "200")


@pytest.mark.parametrize("seed", range(5))
def test_messages_may_be_cut_anywhere_and_interleaved(client, seed):
    chance = random.Random(seed)
    sent = {client.open(): prefixed(chance.randbytes(chance.choice([0, 3, 300]))) for _ in range(8)}
    unsent = dict(sent)
    while unsent:
        stream_id, size = chance.choice(list(unsent)), chance.choice([0, 1, 2, 100])
        client.h2.send_data(stream_id, unsent[stream_id][:size], pad_length=chance.choice([None, 7]))
        unsent[stream_id] = unsent[stream_id][size:]
        if not unsent[stream_id]:
            client.h2.end_stream(stream_id)
            del unsent[stream_id]
    wire = client.h2.data_to_send()
    for start in range(0, len(wire), 7):
        client.socket.sendall(wire[start : start + 7])
    assert {stream_id: client.answer(stream_id).body for stream_id in sent} == sent


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        (HELLO[:3], None, INTERNAL),
        (HELLO[:-1], None, INTERNAL),
        (HELLO + b"\0", None, UNIMPLEMENTED),
        (prefixed(b"hello", compressed=1), None, INTERNAL),
        (prefixed(b"hello", compressed=2), "gzip", INTERNAL),
        (prefixed(b"hello", compressed=1), "gzip", INTERNAL),
        (prefixed(gzip.compress(b"hello")[:-1], compressed=1), "gzip", INTERNAL),
        (prefixed(zlib.compress(b"hello") + b"more", compressed=1), "deflate", INTERNAL),
        (prefixed(gzip.compress(bytes(8 << 20)), compressed=1), "gzip", RESOURCE_EXHAUSTED),
    ],
    ids=range(9),
)
def test_a_badly_framed_request_fails_alone(served, client, body, encoding, status):
    assert client.call(body, headers={"grpc-encoding": encoding}).status == status
    assert client.call(HELLO).status == 0
    assert served.ran == [b"hello"]


@pytest.mark.parametrize(("encoding", "status"), [("snappy", UNIMPLEMENTED), ("gzip", 0)])
def test_a_client_that_names_an_encoding_is_told_which_are_accepted(client, encoding, status):
    answer = client.call(HELLO, headers={"grpc-encoding": encoding})
    assert (answer.status, answer.header_blocks[0]["grpc-accept-encoding"]) == (status, "identity,deflate,gzip")


@pytest.mark.parametrize(
    ("timeout", "status"),
    [
        *((timeout, 0) for timeout in ["99999999H", "99999999M", "5S", "5000m", "5000000u"]),
        *((timeout, DEADLINE_EXCEEDED) for timeout in ["0S", "1n"]),
        *((timeout, INTERNAL) for timeout in ["", "S", "5", "5s", "-5S", "1.5S", "123456789S"]),
    ],
)
def test_timeouts(served, client, timeout, status):
    assert client.call(HELLO, headers={"grpc-timeout": timeout}).status == status
    assert bool(served.ran) == (status == 0)


@pytest.mark.parametrize(
    ("start", "headers", "status"),
    [
        (b"\0\xff\xff\xff\xff", {}, RESOURCE_EXHAUSTED),
        (prefixed(bytes(9000))[:-1], {"authorization": None}, UNAUTHENTICATED),
    ],
    ids=["too large", "no token"],
)
def test_a_hopeless_request_is_stopped_before_it_has_arrived(client, start, headers, status):
    stream_id = client.queue(start, headers=headers, end=False)
    client.wait_for(lambda: client.answers[stream_id].reset is not None)
    assert (client.answers[stream_id].status, client.answers[stream_id].reset) == (status, ErrorCodes.NO_ERROR)


def test_a_token_revoked_while_the_request_arrives_is_refused(served, client):
    stream_id = client.queue(prefixed(bytes(9000)), end=False)
    client.round_trip()
    served.authenticator.authorization = b"Bearer other"
    client.h2.end_stream(stream_id)
    assert client.answer(stream_id).status == UNAUTHENTICATED


def test_trailers_cannot_supply_a_token(client):
    stream_id = client.queue(HELLO, headers={"authorization": None}, end=False)
    client.h2.send_headers(stream_id, [("authorization", "Bearer right")], end_stream=True)
    assert client.answer(stream_id).status == UNAUTHENTICATED


def test_a_request_that_http2_forbids_never_runs(served, client):
    """Older releases of libnghttp2 reset the stream, and newer ones end the connection."""
    answer = client.answers[client.queue(HELLO, headers={"content-length": "99"})]
    client.wait_for(lambda: answer.ended or answer.reset is not None or client.goaway is not None)
    assert ErrorCodes.PROTOCOL_ERROR in (answer.reset, client.goaway)
    assert served.ran == []


def test_no_frame_of_a_reply_comes_before_the_sync(served, client):
    served.syncing = False
    streams = [client.queue(HELLO), client.queue(HELLO, REFUSE), client.queue(HELLO, "/no/method")]
    client.send()
    eventually(lambda: served.waiting)
    client.round_trip()
    assert (len(served.waiting), client.answers) == (1, {})
    served.sync()
    assert [client.answer(stream_id).status for stream_id in streams] == [0, RESOURCE_EXHAUSTED, UNIMPLEMENTED]


def test_thousands_of_deadlines_during_one_slow_sync_spare_the_connection(served, client):
    served.syncing = False
    for _ in range(1500):
        client.h2.reset_stream(client.queue(HELLO), ErrorCodes.CANCEL)
    client.send()
    eventually(lambda: len(served.ran) == 1500)
    assert served.listener.buffered_bytes > 1500 * 1024  # The work counts until it is done.
    served.sync()
    assert client.call(HELLO).body == HELLO
    eventually(lambda: served.listener.buffered_bytes == 0)


def test_frequent_pings_are_answered(client):
    for _ in range(200):
        client.round_trip()
    assert client.call(HELLO).status == 0


def test_a_reply_waits_for_its_window(served, connect):
    client = connect(served, window=3)
    stream_id = client.queue(HELLO)
    client.wait_for(lambda: client.answers[stream_id].body == HELLO[:3])
    client.h2.increment_flow_control_window(100, stream_id)
    assert client.answer(stream_id).body == HELLO


@pytest.mark.parametrize(
    "greeting", [b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", b"\x16\x03\x01" + bytes(200)], ids=["http1", "tls"]
)
def test_another_protocol_closes_only_its_own_connection(served, client, greeting):
    with dial(served.address) as stranger:
        stranger.sendall(greeting)
        wait_until_closed(stranger)
    assert client.call(HELLO).status == 0


def test_shutdown_is_a_notice_a_ping_the_final_goaway_and_then_the_replies(serve, connect):
    served = serve(drain_s=WAIT_S, turn_s=60)
    client = connect(served)
    served.syncing = False
    closing = served.close()
    notice, ping = client.next_frame(), client.next_frame()
    assert (type(notice), notice.last_stream_id, type(ping)) == (GoAwayFrame, 2**31 - 1, PingFrame)

    in_time = client.queue(HELLO)
    client.send()
    client.socket.sendall(PingFrame(flags=["ACK"], opaque_data=ping.opaque_data).serialize())
    eventually(lambda: served.ran)
    final = client.next_frame()
    assert (type(final), final.last_stream_id, final.error_code) == (GoAwayFrame, in_time, 0)

    client.queue(prefixed(b"too late"))
    client.send()
    served.sync()
    assert [type(frame) for frame in iter(client.next_frame, None)] == [HeadersFrame, DataFrame, HeadersFrame]
    client.socket.close()
    closing.result(WAIT_S)
    assert served.ran == [b"hello"]
