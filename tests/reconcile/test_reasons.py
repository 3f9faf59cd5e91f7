"""Each logged quota here is worked out from new-api's formulas, apart from the code under test."""

import base64
import json

import pytest

from tests.support.daemon import running

CHAT = {"model_ratio": 1.25, "completion_ratio": 4, "cache_ratio": 0.5, "group_ratio": 1, "model_price": -1}
CLAUDE = CHAT | {"model_ratio": 1.5, "completion_ratio": 5, "cache_ratio": 0.1, "claude": True}
WRITES = {"cache_creation_tokens": 300, "cache_creation_tokens_1h": 100, "cache_creation_ratio": 1.25}
AUDIO = CHAT | {"text_input": 600, "audio_input": 400, "text_output": 40, "audio_output": 60, "cache_ratio": 0}
AUDIO |= {"audio_ratio": 16, "audio_completion_ratio": 2}
TIERED = 'len <= 2000 ? tier("short", p * 2.3 + c * 12) : tier("long", p * 4 + c * 18)'
SEARCH = {"tool_surcharges": [{"name": "web_search", "count": 2, "price": 10}]}
VIDEO = {"is_task": True, "model_price": 0.3, "group_ratio": 1}
NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0}


def row(model, quota, other, **fields):
    tokens = {"prompt_tokens": 1000, "completion_tokens": 100}
    return {"type": 2, "model_name": model, "quota": quota, "other": json.dumps(other), **tokens} | fields


def expression(text):
    return {"expr_b64": base64.b64encode(text.encode()).decode(), "group_ratio": 1, "model_ratio": 0, "model_price": 0}


def report(run, *rows):
    return json.loads(run(json.dumps(rows), "--json").stdout)


SAME = {
    "tokens": row("chat", 1750, CHAT),
    "cache inside the prompt": row("chat", 1500, CHAT | {"cache_tokens": 400}),
    "input images": row("chat", 2000, CHAT | {"image_output": 200, "image_ratio": 2}),
    "cache outside the prompt": row("claude", 3675, CLAUDE | WRITES | {"cache_tokens": 5000}),
    "usage_semantic": row(
        "claude", 3000, CLAUDE | {"claude": False, "usage_semantic": "anthropic", "cache_tokens": 5000}
    ),
    "audio": row("voice", 11350, AUDIO),
    "group": row("chat", 1400, CHAT | {"group_ratio": 0.8, "user_group_ratio": -1}, group="会员"),
    "group for group": row("chat", 875, CHAT | {"group_ratio": 0.5, "user_group_ratio": 0.5}, group="会员"),
    "tools": row("chat", 11750, CHAT | SEARCH),
    "tools in older rows": row("claude", 7250, CLAUDE | {"web_search_call_count": 1, "web_search_price": 10}),
    "images": row("picture", 60000, {"model_price": 0.04}, content="大小 1024x1024, 品质 standard, 生成数量 3"),
    "image output": row("chat", 3350, CHAT | {"image_output_tokens": 80, "image_output_ratio": 20}),
    "sized image": row("dall-e-3", 60000, {"model_price": 0.12}, content="大小 1792x1024, 品质 hd, 生成数量 1"),
    "video": row("sora-2", 600000, VIDEO, content="操作 generate, 计算参数\uff1aseconds: 4.00", **NO_TOKENS),
    "long tier": row("tiered", 4902, expression(TIERED), prompt_tokens=2001),
    "night": row("night", 550, {}, created_at=1_798_765_200),
    "night in milliseconds": row("night", 550, {}, created_at=1_798_765_200_000),
    "day": row("night", 1100, {}, created_at="2027-01-01T01:00:00-08:00"),
}


@pytest.mark.parametrize("logged", SAME.values(), ids=SAME)
def test_rows_that_agree(run, logged):
    result = report(run, logged)
    assert (result["rows"], result["summary"]["matched"]) == ([], 1)


DIFFERENT = [
    (row("chat", 3500, CHAT | {"model_ratio": 2.5}), 1750, ["model_ratio"], "is 2.5 in the log and 1.25 in the book"),
    (row("chat", 1625, CHAT | {"completion_ratio": 3}), 1750, ["completion_ratio"], "3 in the log and 4"),
    (row("chat", 1750, CHAT | {"cache_tokens": 400, "cache_ratio": 1}), 1500, ["cache_ratio"], "1 in the log and 0.5"),
    (
        row("chat", 1400, CHAT | {"model_ratio": 2, "group_ratio": 0.5, "cache_ratio": 7}),
        1750,
        ["group_ratio", "model_ratio"],
        "group ratio is 0.5",
    ),
    (row("chat", 525, CHAT | {"group_ratio": 0.3, "user_group_ratio": 0.3}), 1750, ["group_ratio"], "user's group"),
    (
        row("claude", 2850, CLAUDE | WRITES | {"cache_creation_ratio": 1, "cache_creation_ratio_1h": 2}),
        2925,
        ["create_cache_ratio"],
        "1 in the log and 1.25",
    ),
    (row("voice", 6150, AUDIO | {"audio_ratio": 8}), 11350, ["audio_ratio"], "8 in the log and 16"),
    (row("picture", 25000, {"model_price": 0.05}), 20000, ["model_price"], "$0.05 in the log and $0.04"),
    (
        row("chat", 2350, CHAT | {"image_output_tokens": 80, "image_output_ratio": 10}),
        3350,
        ["image_output_ratio"],
        "10 in the log and 20",
    ),
    (
        row("video", 600000, VIDEO, content="计算参数\uff1aseconds: 4.00", **NO_TOKENS),
        150000,
        ["unpriced_factor"],
        "by 4 for seconds",
    ),
    (row("picture", 0, AUDIO | {"model_price": 0.04}), 20000, ["free_audio"], "bug in new-api"),
    (row("chat", 25000, {"model_price": 0.05}), 1750, ["billing_mode"], "by the call"),
    (row("picture", 1750, CHAT), 20000, ["billing_mode"], "fixed price"),
    (
        row("chat", 6750, CHAT | {"tool_surcharges": [{"name": "web_search", "count": 2, "price": 5}]}),
        11750,
        ["tool_price"],
        "$5 in the log and $10",
    ),
    (
        row("chat", 1850, expression("p * 2.5 + c * 12")),
        1750,
        ["expression"],
        "output tokens is $12 in the log and $10",
    ),
    (row("chat", 1, expression('param("n") * p')), 1750, ["expression"], "cannot be followed"),
    (row("chat", 1750, CHAT, group="gone"), None, ["unknown_group"], "new-api bills at ratio 1"),
    (row("gone", 1750, CHAT), None, ["unknown_model"], '"gone"'),
    (row("voice", 11350, AUDIO | {"cache_tokens": 400}), 11100, ["audio_cache"], "no discount"),
    (
        row("veo-3.1-fast-generate", 1399999, VIDEO, content="计算参数\uff1aseconds: 4.00, size: 2.33", **NO_TOKENS),
        1400000,
        ["video_truncated"],
        "exactly 1399999.8",
    ),
    (row("tiered", 57, expression(TIERED), prompt_tokens=50, completion_tokens=0), 58, ["float_expression"], "57.5"),
    (row("tiered", 1750, expression(TIERED) | {"claude": True, "cache_tokens": 200}), 1980, ["unnamed_cache"], "free"),
    (row("claude", 0, CLAUDE | {"cache_tokens": 5000}, **NO_TOKENS), 750, ["no_tokens"], "both 0"),
    (row("picture", 0, {"model_price": 0.04}, **NO_TOKENS), 20000, ["no_tokens"], "both 0"),
    (row("chat", 1250, CHAT | {"cache_tokens": 1200}), 1125, ["token_counts"], "billed 1300 tokens"),
    (row("chat", 1753, CHAT, prompt_tokens=1003), 1754, ["rounding"], "1753.75"),
    (row("picture", 40000, {"model_price": 0.04}), 20000, ["unrecorded_factor"], "2 times"),
    (row("chat", 1800, CHAT), 1750, ["unexplained"], "own ratios give 1750"),
    (row("chat", 9, CHAT | {"model_ratio": 2.5}), 1750, ["model_ratio", "unexplained"], "model ratio"),
    (row("chat", 9, {}), 1750, ["unexplained"], "does not record"),
]


@pytest.mark.parametrize(("logged", "quota", "codes", "words"), DIFFERENT, ids=["+".join(c[2]) for c in DIFFERENT])
def test_rows_that_differ(run, logged, quota, codes, words):
    (finding,) = report(run, logged)["rows"]
    assert (finding["quota"], [reason["code"] for reason in finding["reasons"]]) == (quota, codes)
    assert words in finding["reasons"][0]["text"]


def test_every_row_is_counted_once_and_the_totals_add_up(run, prices):
    stamp = {"id": 7, "created_at": 1_798_765_200}
    rows = [
        row("chat", 1750, CHAT, **stamp),
        row("chat", 1750, CHAT, **stamp),
        row("chat", 1750, CHAT, id=7, created_at=1_798_765_201),
        row("chat", 3500, CHAT | {"model_ratio": 2.5}),
        row("chat", 3500, CHAT | {"model_ratio": 2.5}),
        row("gone", 5, CHAT),
        row("chat", 25000, {"violation_fee": True}, **NO_TOKENS),
        row("video", 100, {"model_price": 0.3, "pre_consumed_quota": 5}, **NO_TOKENS),
        row("video", 100, VIDEO, type=6),
    ]
    assert report(run, *rows)["summary"] == {
        "rows": 9,
        "matched": 2,
        "different": 2,
        "refused": 1,
        "unreadable": 0,
        "without_usage": 2,
        "other_types": 1,
        "repeated": 1,
        "logged_quota": 10500,
        "quota": 7000,
        "refused_quota": 5,
        "missing": 0,
        "doubts": [],
        "prices": str(prices),
        "causes": [
            {"model": "chat", "reasons": ["model_ratio"], "rows": 2, "logged_quota": 7000, "difference": -3500},
            {"model": "gone", "reasons": ["unknown_model"], "rows": 1, "logged_quota": 5, "difference": None},
        ],
    }
    text = run(json.dumps(rows)).stdout
    assert "row 4, chat in default: logged 3500, quotad 1750 (-1750): model ratio is 2.5" in text
    assert "new-api charged 10,500 points and quotad would charge 7,000 (-3,500)" in text
    assert "no price  gone: unknown_model" in text
    assert "row 4" not in run(json.dumps(rows), "--summary").stdout


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"quota": "lots"}, "quota is not a whole number"),
        ({"prompt_tokens": "1.000"}, "ambiguous"),
        ({"other": '{"model_ratio": 1.2'}, "other: "),
        ({"other": '{"model_price": "sNaN"}'}, "not a decimal"),
        ({"other": '{"model_ratio": 1e999999}'}, "not a decimal"),
        ({"other": '{"a":' + "[" * 5000}, "other: "),
        ({"type": "consume"}, "type is 'consume'"),
        ({"model_name": "night", "created_at": "2027-01-01 01:00:00"}, "with a zone"),
    ],
)
def test_an_unreadable_row_is_listed_and_fails_the_run(run, fields, words):
    result = run(json.dumps([row("chat", 1750, CHAT) | fields, row("chat", 1750, CHAT)]), "--json")
    listed = json.loads(result.stdout)
    assert (result.exit_code, listed["summary"]["unreadable"], listed["summary"]["matched"]) == (1, 1, 1)
    assert words in listed["rows"][0]["reasons"][0]["text"]


def test_a_fee_that_no_response_tells_of_must_be_in_the_book(run, prices):
    prices.write_text('[models."a-search-preview"]\nmodel_ratio = 1.25\ncompletion_ratio = 4')
    fee = {"tool_surcharges": [{"name": "web_search_preview", "count": 1, "price": 25}]}
    (finding,) = report(run, row("a-search-preview", 14250, CHAT | fee))["rows"]
    assert (finding["quota"], [reason["code"] for reason in finding["reasons"]]) == (1750, ["search_fee"])


def test_what_the_log_cannot_show_is_listed_with_its_stake(run):
    doubts = report(run, SAME["usage_semantic"], SAME["sized image"], SAME["audio"], SAME["tokens"])["summary"][
        "doubts"
    ]
    assert [(doubt["code"], doubt["at_stake"], *doubt["models"]) for doubt in doubts] == [
        ("request_options", -40000, "dall-e-3"),
        ("audio_cache", -4375, "voice"),
        ("inference_geo", 300, "claude"),
    ]


def test_names_cannot_control_the_terminal(run):
    output = run(json.dumps([row("a\x1b[2J\nb\ud83d", 1, CHAT, id="\x07")])).stdout
    assert "a\\x1b[2J\\nb" in output
    assert output.replace("\n", "").isprintable()


def test_the_running_daemons_book_is_used_by_default(tmp_path, prices):
    log = tmp_path / "log.json"
    log.write_text(json.dumps([row("chat", 1750, CHAT), row("chat", 3500, CHAT | {"model_ratio": 2.5})]))
    with running("--prices", prices) as daemon:
        result = daemon.cli_json("prices", "reconcile", log)
    assert [(finding["place"], finding["quota"]) for finding in result["rows"]] == [("row 2", 1750)]
    assert "of the daemon" in result["summary"]["prices"]
