"""A provider's stated cost never reaches the caller, and all else does."""

import json

import pytest

from quotad.metering.cost_veil import MOST_HELD_BYTES, CostVeil

COUNTS = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 1}, "queue_time": 1e-05}
COSTS = {"cost": 0.00123, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.1}, "cost_in_usd_ticks": "7"}
REST = {"content": 'é "usage": {"cost": 1, "a_tokens": 2}', "input": {"cost": 5, "usage": {"cost": 6}}}


def through(*chunks):
    veil = CostVeil()
    return b"".join(veil.feed(chunk) for chunk in chunks) + veil.feed(b"", is_last=True)


@pytest.mark.parametrize("style", [{"indent": 2}, {"separators": (",", ":"), "ensure_ascii": False}])
@pytest.mark.parametrize("framing", [b"%b", b"data: %b\n\n"])
def test_the_cost_goes_wherever_the_response_is_cut(style, framing):
    body = framing % json.dumps(REST | {"usage": COSTS | COUNTS, "id": "x"}, **style).encode()
    cuts = [(body[:at], body[at:]) for at in range(len(body))] + [[bytes([byte]) for byte in body]]
    [passed] = {through(*chunks) for chunks in cuts}
    assert len(passed) == len(body)
    assert json.loads(passed.removeprefix(b"data: ")) == REST | {"usage": COUNTS, "id": "x"}


def test_what_is_not_json_passes_and_is_not_held_for_long():
    veil, broken = CostVeil(), b'data: {"usage":{"cost'
    assert veil.feed(broken) + veil.feed(b"\n\n") == broken + b"\n\n"
    assert veil.feed(broken) + veil.feed(b"x" * MOST_HELD_BYTES) == broken + b"x" * MOST_HELD_BYTES
    assert through(broken) == broken
