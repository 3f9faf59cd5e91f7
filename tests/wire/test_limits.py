"""What the native listener does about clients that are slow, greedy or gone, and about overload."""

import base64
import time
from collections import Counter

import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import DataFrame

from tests.wire.harness import PAD, SLOW, SLOW_SHEDDABLE, WAIT_S, error_info, eventually
from tests.wire.raw_client import dial, prefixed, wait_until_closed

DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNAVAILABLE = 4, 8, 14
HELLO = prefixed(b"hello")
MIB = 1 << 20
WATCH = "/grpc.health.v1.Health/Watch"
REFLECT = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"


@pytest.fixture
def kind():
    return "native"


def reason(answer):
    return error_info(base64.b64decode(answer.header_blocks[-1]["grpc-status-details-bin"] + "==")).reason


def test_the_limits_are_advertised(served, connect):
    settings = connect(served).h2.remote_settings
    assert (settings.max_concurrent_streams, settings.max_header_list_size) == (256, 16384)


def test_headers_far_past_the_limit_close_the_connection(served, connect):
    with pytest.raises(ConnectionError):
        connect(served).call(HELLO, headers={f"h{number}": "0" * 9000 for number in range(9)})
    assert served.ran == []


def test_connections_past_the_limit_are_closed_until_one_leaves(serve, connect):
    served = serve(connections=2)
    first, second = connect(served), connect(served)
    with dial(served.address) as third:
        assert third.recv(1) == b""
    first.socket.close()

    def greeted():
        with dial(served.address) as another:
            return another.recv(1)

    eventually(greeted)
    assert second.call(HELLO).status == 0


def test_a_client_that_never_greets_is_dropped(serve, connect):
    served = serve(handshake_s=0.3)
    polite = connect(served)
    with dial(served.address) as silent:
        wait_until_closed(silent)
    assert polite.call(HELLO).status == 0


def test_an_idle_connection_is_sent_away_but_a_watcher_stays(serve, connect):
    served = serve(idle_s=0.3)
    watcher = connect(served)
    watcher.queue(prefixed(b""), WATCH)
    watcher.round_trip()
    assert connect(served).next_frame().last_stream_id == 2**31 - 1
    assert watcher.call(HELLO).status == 0


@pytest.mark.parametrize(("stall_s", "timeout"), [(0.1, None), (30, "50m")])
def test_a_request_that_never_finishes_is_given_up(serve, connect, stall_s, timeout):
    client = connect(serve(stall_s=stall_s, handshake_s=0.5))
    assert client.answer(client.queue(HELLO, headers={"grpc-timeout": timeout}, end=False)).status == DEADLINE_EXCEEDED


def test_a_reply_that_is_never_taken_is_given_up(serve, connect):
    client = connect(serve(stall_s=0.2), window=0)
    assert client.call(HELLO).reset == ErrorCodes.CANCEL


def test_a_client_that_never_reads_is_bounded_then_dropped_and_stalls_nobody(serve, connect):
    served = serve(stall_s=0.5, connection_buffer_bytes=32 * MIB)
    deaf, other = connect(served), connect(served)
    for _ in range(250):
        deaf.queue(prefixed(b"%d" % MIB), PAD)
    deaf.send()
    eventually(lambda: served.ran)
    assert other.call(HELLO).status == 0
    assert len(served.ran) < 40
    eventually(lambda: served.listener.buffered_bytes == 0)
    wait_until_closed(deaf.socket)


def test_a_slow_reader_gets_everything(served, connect):
    client = connect(served)
    streams = [client.queue(prefixed(b"%d" % MIB), PAD) for _ in range(20)]
    client.send()
    eventually(lambda: len(served.ran) == 20)
    assert {client.answer(stream_id).body for stream_id in streams} == {prefixed(bytes(MIB))}
    assert client.call(HELLO).status == 0


def test_unfinished_requests_cannot_fill_memory_or_lock_others_out(serve, connect):
    served = serve(turn_s=60, total_buffer_bytes=2 * MIB)
    hoarder, other = connect(served), connect(served)
    streams = [hoarder.queue(prefixed(bytes(MIB))[:-1], end=False) for _ in range(8)]
    hoarder.round_trip()
    assert served.listener.buffered_bytes < 3 * MIB
    assert other.call(HELLO).status == 0
    refused = hoarder.answer(streams[-1])
    assert (refused.status, reason(refused)) == (UNAVAILABLE, "OVERLOADED")


def test_streams_past_the_budget_are_refused_unrun(serve, connect):
    served = serve(connection_buffer_bytes=50_000)
    client = connect(served)
    streams = [client.queue(HELLO) for _ in range(100)]
    answers = [client.answer(stream_id) for stream_id in streams]
    assert answers[-1].reset == ErrorCodes.REFUSED_STREAM
    assert 0 < len(served.ran) == sum(answer.body == HELLO for answer in answers)


def test_a_stream_cannot_queue_requests_without_bound(served, connect):
    client = connect(served, window=0)
    stream_id = client.queue(prefixed(b"") * 20_000, REFLECT, end=False)
    client.h2.increment_flow_control_window(MIB, stream_id)
    assert client.answer(stream_id).status == RESOURCE_EXHAUSTED


def test_a_watcher_that_never_reads_blocks_neither_other_watchers_nor_shutdown(served, connect):
    deaf, other = connect(served, window=0), connect(served)
    deaf.queue(prefixed(b""), WATCH)
    deaf.round_trip()
    stream_id = other.queue(prefixed(b""), WATCH)
    other.wait_for(lambda: other.answers[stream_id].body == prefixed(b"\x08\x01"))
    served.close().result(WAIT_S)
    assert prefixed(b"\x08\x02") in [getattr(frame, "data", None) for frame in iter(other.next_frame, None)]


def flood(clients, calls):
    """Counts the answers to calls of a millisecond each, which all the clients send at once."""
    sent = [(client, path, client.queue(HELLO, path)) for client in clients for path in [SLOW_SHEDDABLE, SLOW] * calls]
    for client in clients:
        client.send()
    answers = [(path, client.answer(stream_id)) for client, path, stream_id in sent]
    return Counter((path, reason(answer) if answer.status else "OK") for path, answer in answers)


def test_lasting_overload_sheds_only_what_may_be_shed_and_then_passes(serve, connect):
    served = serve(backlog_s=0.02)
    clients = [connect(served) for _ in range(30)]
    answers = flood(clients, 10)
    assert set(answers) == {(SLOW, "OK"), (SLOW_SHEDDABLE, "OK"), (SLOW_SHEDDABLE, "OVERLOADED")}
    assert len(served.ran) == answers[SLOW, "OK"] + answers[SLOW_SHEDDABLE, "OK"]
    assert set(flood(clients[:1], 10)) == {(SLOW, "OK"), (SLOW_SHEDDABLE, "OK")}


def test_a_short_burst_waits_and_is_not_shed(serve, connect):
    served = serve(backlog_s=1)
    assert flood([connect(served) for _ in range(10)], 5) == {(SLOW, "OK"): 50, (SLOW_SHEDDABLE, "OK"): 50}


def test_a_call_whose_deadline_passes_while_it_waits_for_a_turn_never_runs(serve, connect):
    served = serve(turn_s=0.05)
    busy, late = connect(served), connect(served)
    assert busy.call(HELLO).status == 0
    served.ran.clear()
    served.syncing = False
    for waiting in (1, 3):  # One turn is being written, and the next has been decided.
        for _ in range(60):  # More than the longest turn.
            busy.queue(HELLO, SLOW)
        busy.send()
        eventually(lambda waiting=waiting: len(served.waiting) == waiting)
    stream_id = late.queue(prefixed(b"late"), headers={"grpc-timeout": "20m"})
    late.send()
    eventually(lambda: len(served.waiting) == 4)
    time.sleep(0.03)
    served.sync()
    assert late.answer(stream_id).status == DEADLINE_EXCEEDED
    assert b"late" not in served.ran


def test_data_still_on_its_way_to_refused_calls_does_not_close_the_connection(served, connect):
    client = connect(served)
    refused = client.open(headers={"authorization": "Bearer wrong"})
    client.h2.send_data(refused, bytes(1000))
    client.send()
    late = b"".join(DataFrame(refused, b"x").serialize() for _ in range(20_000))
    assert client.answer(refused).status == 16
    client.socket.sendall(late)
    assert client.call(HELLO).body == HELLO
