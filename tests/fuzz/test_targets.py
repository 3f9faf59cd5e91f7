"""Keeps the fuzzers working between runs of `make fuzz`: their seeds pass, and reach the code that they are for."""

import importlib

import pytest

from fuzz.targets import NAMES, expressions, framing, price_files, provider_usage, requests, services


@pytest.mark.parametrize("name", NAMES)
def test_the_seeds_find_nothing(name):
    target = importlib.import_module(f"fuzz.targets.{name}")
    assert len([target.check(seed) for seed in target.seeds()]) > 3


@pytest.mark.parametrize("target", [expressions, price_files])
def test_the_price_seeds_are_accepted(target):
    assert [seed for seed in target.seeds() if not target.check(seed)] == []


def test_every_format_accepts_one_of_the_usage_seeds():
    accepted = {seed[0] for seed in provider_usage.seeds() if provider_usage.check(seed)}
    assert accepted == set(provider_usage.FORMATS) - {0}


def test_a_framing_seed_gets_a_balance_back():
    assert b"\x08\xc0\x84\x3d" in framing.check(next(framing.seeds()))  # Field 1 is 1,000,000.


def test_the_request_fuzzer_notices_a_replay_that_differs(monkeypatch):
    monkeypatch.setattr(requests.Scene, "sync", lambda scene: scene.ledger.take_block())
    with pytest.raises(AssertionError, match="replay gives another state"):
        requests.check(requests.seeds()[0])


def test_the_seeds_of_the_services_fuzzer_get_past_the_checks():
    answered = {name for seed in services.seeds() for name in services.check(seed)}
    assert {"Sync", "Forward", "Credit", "CreateGrant", "ListChanges", "SetPrices"} <= answered


def test_the_services_fuzzer_notices_an_internal_error(monkeypatch):
    monkeypatch.setattr("quotad.admin.money.credit", lambda actor, request: 1 / 0)
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        list(map(services.check, services.seeds()))
