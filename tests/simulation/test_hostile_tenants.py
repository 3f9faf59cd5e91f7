"""Seeded hostile tenants share a small ledger with a modest one. It must never be refused, nor the limit passed."""

from random import Random

import pytest

from quotad.v1.quota_pb2 import ExtendRequest, ReleaseRequest
from tests.ledger.desk import DAY_MS, HOUR_MS, RICH, Desk, charge, commit, reserve

LIMIT_MB = 8
LARGEST_OPERATION_BYTES = 20_000


def attack(desk, random, tenant, turn):
    tags = {f"{number:256}": "x" * 256 for number in range(random.choice([4, 16, 32]))}
    ttl = {"seconds": random.choice([1, 600, 7 * 86_400])}
    count = 16_000 // len(tags)
    match random.choice(["reserve", "reserve", "charge", "extend", "release"]):
        case "charge":
            return desk.batch("charge", [charge(f"{turn}-{number}", 0, tenant) for number in range(3000)])
        case verb:
            results = desk.batch("reserve", [reserve(1, tenant, tags=tags, ttl=ttl)] * count)
    ids = [result.reserve.reservation_id for result in results if result.HasField("reserve")]
    if verb == "extend":
        estimate = {"input_tokens": 9, "multipliers": {f"{number:256}": "2" for number in range(8)}}
        return desk.batch(verb, [ExtendRequest(reservation_id=id, estimate=estimate) for id in ids])
    if verb == "release":
        assert all(each.HasField(verb) for each in desk.batch(verb, [ReleaseRequest(reservation_id=id) for id in ids]))
    return results


@pytest.mark.parametrize("seed", range(3))
def test_a_modest_tenant_is_always_served(seed):
    random, desk, refused, held = Random(seed), Desk(max_memory_mb=LIMIT_MB), set(), []
    hostile = [f"hostile{number}" for number in range(1 + 3 * seed)]
    for tenant in hostile:
        desk.create(tenant, opening_quota=RICH)
    for turn in range(16):
        tenant = random.choice(hostile)
        refused |= {result.status.metadata.get("tenant") for result in attack(desk, random, tenant, turn)} - {None}
        assert desk.ledger.state.memory.total < (LIMIT_MB << 20) + LARGEST_OPERATION_BYTES
        held.append(desk.ask(reserve()).reservation_id)
        assert desk.ask(charge(str(turn))).charged_quota == 10
        if len(held) > 2:
            assert desk.ask(commit(held.pop(0))).charged_quota == 10
        desk.wait(random.choice([0, 1000, 60_000, HOUR_MS]))
        if random.random() < 0.1:
            desk.restart()
    assert refused
    assert refused <= set(hostile)
    for time_ms in 7 * DAY_MS, DAY_MS:
        desk.wait(time_ms)
    assert {desk.ledger.state.account(tenant).used_bytes for tenant in hostile} == {160 + len(hostile[0])}
