"""Seeded conversations, damaged at random. QUOTAD_FUZZ_ROUNDS makes it a longer fuzz run."""

import contextlib
import gzip
import os
import random
import select
import socket

import h2.exceptions
import pytest

from tests.wire.harness import ECHO, REFUSE, eventually
from tests.wire.raw_client import RawClient, prefixed, wait_until_closed

ROUNDS = int(os.environ.get("QUOTAD_FUZZ_ROUNDS", "150"))
PATHS = [ECHO, ECHO, "/no/method", "/grpc.health.v1.Health/Watch", "/grpc.health.v1.Health/Check"]
PATHS += ["/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"]
HEADERS = [{}, {}, {"grpc-encoding": "gzip"}, {"grpc-timeout": "1m"}, {"authorization": None}, {":method": "PUT"}]
HEADERS += [{"content-length": "5"}]
BODIES = [b"", prefixed(b""), prefixed(b":\0"), prefixed(bytes(3000)), prefixed(gzip.compress(b"a" * 999), 1), b"\0\0"]


@pytest.fixture
def kind():
    return "native"


def queue_something(client, streams, chance):
    stream_id = chance.choice(streams)
    actions = [
        lambda: streams.append(client.open(chance.choice(PATHS), chance.choice(HEADERS), end=chance.random() < 0.1)),
        lambda: client.h2.send_data(stream_id, chance.choice(BODIES), end_stream=chance.random() < 0.5),
        lambda: client.h2.reset_stream(stream_id),
        lambda: client.h2.send_headers(stream_id, [("trailer", "x")], end_stream=True),
        lambda: client.h2.increment_flow_control_window(chance.choice([1, 1000]), stream_id),
        lambda: client.h2.ping(bytes(8)),
    ]
    with contextlib.suppress(h2.exceptions.ProtocolError, KeyError):  # That stream is already closed.
        chance.choices(actions, [3, 6, 1, 1, 1, 1])[0]()


def converse(client, chance):
    streams = [client.open()]
    for _ in range(8):
        for _ in range(chance.randrange(1, 10)):
            queue_something(client, streams, chance)
        wire = bytearray(client.h2.data_to_send())
        if wire and chance.random() < 0.2:
            wire[chance.randrange(len(wire))] = chance.randrange(256)
        client.socket.sendall(wire)
        if select.select([client.socket], [], [], 0.001)[0]:
            client.socket.recv(1 << 20)
    client.socket.shutdown(socket.SHUT_WR)
    wait_until_closed(client.socket)


def test_damage_ends_at_most_its_own_connection_and_leaks_nothing(serve, connect):
    served = serve()
    bystander = connect(served)
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        client = RawClient(served.address, window=chance.choice([0, 10, 1 << 20]))
        with client.socket, contextlib.suppress(ConnectionError):
            converse(client, chance)
        assert bystander.call(prefixed(b"no"), REFUSE).status == 8, f"after seed {seed}"
    assert served.failures == []
    assert len(served.ran) > ROUNDS // 20
    eventually(lambda: served.listener.buffered_bytes == 0)
