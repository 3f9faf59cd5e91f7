import json

import pytest
from click.testing import CliRunner

from quotad.cli import main

PRICES = {
    "ModelRatio": {"chat": 1.25, "claude": 1.5, "voice": 1.25, "tiered": 1, "night": 1},
    "CompletionRatio": {"chat": 4, "claude": 5, "voice": 4},
    "CacheRatio": {"chat": 0.5, "claude": 0.1, "voice": 0.5},
    "ImageRatio": {"chat": 2},
    "ImageOutputRatio": {"chat": 20},
    "AudioRatio": {"voice": 16},
    "AudioCompletionRatio": {"voice": 2},
    "ModelPrice": {"picture": 0.04, "video": 0.3, "sora-2": 0.3, "veo-3.1-fast-generate": 0.3, "dall-e-3": 0.04},
    "GroupRatio": {"default": 1, "会员": 0.8},
    "GroupGroupRatio": {"staff": {"会员": 0.5}},
    "billing_setting.billing_mode": {"tiered": "tiered_expr", "night": "tiered_expr"},
    "billing_setting.billing_expr": {
        "tiered": 'len <= 2000 ? tier("short", p * 2.3 + c * 12) : tier("long", p * 4 + c * 18)',
        "night": 'hour("UTC") < 8 ? p * 1 + c * 1 : p * 2 + c * 2',
    },
}


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.json"
    path.write_text(json.dumps(PRICES))
    return path


@pytest.fixture
def run(tmp_path, prices):
    """Runs the command on a log's text or bytes."""

    def run(content, *flags, name="log"):
        log = tmp_path / name
        log.write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = ["prices", "reconcile", str(log), "--prices", str(prices), *flags]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run
