"""The peer's script must do the whole job, or a comparison with it means nothing."""

import shutil

import pytest
import redis

from benchmarks.job import RATIOS
from benchmarks.redis_peer import PROGRAMS, RedisPeer, install_ledger, read_balances
from benchmarks.trials import run_trial
from quotad.bench import BenchError
from quotad.bench.load import Load
from quotad.bench.run import Workload


@pytest.fixture(params=PROGRAMS)
def peer(request):
    program = shutil.which(PROGRAMS[request.param])
    if program is None:
        pytest.skip(f"{PROGRAMS[request.param]} is not on PATH")
    return RedisPeer(request.param, program, durable=True)


@pytest.fixture
def client(peer, tmp_path):
    with peer.serve(tmp_path) as (_, _, client):
        install_ledger(client, {"a": 1000})
        yield client


def reserve(client, request_id, output=100):
    return client.fcall("reserve", 2, f"a:{request_id}", "a", "gpt-4o", 100, output, 1)


def commit(client, request_id, output=10):
    return client.fcall("commit", 2, f"a:{request_id}", "a", 50, 50, output)


def test_it_syncs_every_write(client):
    assert client.config_get("append*").items() >= {("appendonly", "yes"), ("appendfsync", "always")}


def test_it_holds_once_and_refuses_what_it_cannot_cover(client):
    assert reserve(client, 1) == reserve(client, 1) == [625, 375]
    with pytest.raises(redis.ResponseError, match="REQUEST_CONFLICT"):
        reserve(client, 1, output=1)
    with pytest.raises(redis.ResponseError, match="INSUFFICIENT_QUOTA"):
        reserve(client, 2)
    assert read_balances(client, ["a"]) == {"a": (1000, 625)}
    assert client.zrange("expiries", 0, -1) == [b"a:1"]


def test_it_settles_once_at_the_pinned_price(client):
    reserve(client, 1)
    client.delete("prices")
    assert commit(client, 1) == commit(client, 1) == [144, -481, 856]
    with pytest.raises(redis.ResponseError, match="SETTLEMENT_CONFLICT"):
        commit(client, 1, output=11)
    assert read_balances(client, ["a"]) == {"a": (856, 0)}
    assert client.zcard("expiries") == 0


def test_a_trial_checks_its_balances(peer, tmp_path, monkeypatch):
    workload, load = Workload(accounts=50), Load(cycles=5000)
    assert run_trial(peer, workload, load, tmp_path).measurement.operations == 10_000
    monkeypatch.setattr("benchmarks.redis_peer.RATIOS", {**RATIOS, "o3": (1, 0.25, 5)})
    with pytest.raises(BenchError, match="balances wrong"):
        run_trial(peer, workload, load, tmp_path)
