"""`quotad quote` and the other commands that need no daemon."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from quotad.cli import main
from tests.support.books import read

PRICES = {
    "ModelRatio": {"m": 1.25},
    "CompletionRatio": {"m": 6},
    "CacheRatio": {"m": 0.1},
    "GroupRatio": {"relay": 0.3},
}
MANUAL = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.json").write_text(json.dumps(PRICES))
    return lambda line, **settings: CliRunner().invoke(main, line.split(), catch_exceptions=False, **settings)


def test_a_quote_reads_line_by_line(run):
    result = run("quote m --input 357360 --cache-read 30208 --output 100 --group relay --prices p.json")
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "m, group relay",
        "Ratios: model 1.25, completion 6, cache 0.1, group 0.3",
        "Input 357,360 tokens x $2.5 / 1M $0.893400",
        "Cache read 30,208 tokens x $0.25 / 1M ($2.5 x 0.1) $0.007552",
        "Output 100 tokens x $15 / 1M $0.001500",
        "Subtotal $0.902452",
        "Group ratio x 0.3",
        "Total $0.270736",
        "Quota 135368 points (135367.8, rounded)",
        "Prices: p.json",
    ]


def test_with_no_file_it_says_that_it_used_the_defaults(run):
    output = run("quote gpt-4o --input 10").stdout
    assert "Prices: the defaults of" in output and "Cache" not in output


def test_json_and_a_providers_usage(run):
    usage = '{"input_tokens": 4, "cache_read_input_tokens": 80, "output_tokens": 2}'
    result = run("quote m --prices p.json --provider-usage - --usage-format anthropic --json", input=usage)
    assert json.loads(result.stdout)["quota"] == 30


def test_seconds_tools_and_multipliers(run):
    result = run("quote whisper-1 --seconds 2.5 --multiplier size=2 --tool web_search=1 --json")
    assert json.loads(result.stdout)["quota"] == 250 + 5000


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nobody", 'unknown model "nobody"'),
        ("\x1b[2J", "\\x1b[2J"),
        ("m --group nobody", 'unknown group "nobody"'),
        ("m --input -1", "input_tokens: '-1'"),
        (f"m --input {2**63}", "input_tokens"),
        (f"m --output {2**62}", "overflows"),
        ("m --seconds soon", "--seconds"),
        ("m --tool web_search", "NAME=VALUE"),
        ("m --input 1 --multiplier size=big", "size"),
        ("m --at 2027-01-01", "offset"),
        ("m --provider-usage p.json", "--usage-format"),
        ("m --provider-usage p.json --usage-format gemini", "promptTokenCount"),
        ("m --price-version 2", "not both"),
    ],
)
def test_bad_input_names_the_cause(run, arguments, words):
    result = run(f"quote {arguments} --prices p.json")
    assert result.exit_code != 0 and words in result.stderr


def test_check_fails_on_a_bad_file(run):
    assert "1 models, 0 left out" in run("prices check p.json").stdout
    Path("p.json").write_text('{"ModelRatio": {"m": -1}}')
    result = run("prices check p.json")
    assert (result.exit_code, result.stderr) == (1, "Error: p.json: ModelRatio: 'm': -1 is negative\n")


def test_list_show_export_and_diff_work_on_files(run):
    assert re.search(r"^m +2.5 +0.25 +15$", run("prices list --prices p.json").stdout, re.MULTILINE)
    assert json.loads(run("prices show m --prices p.json --json").stdout)["prices"]["cache_write_1h"] == "5"
    run("prices export p.toml --prices p.json")
    assert run("prices diff p.json p.toml").stdout == "No change.\n"


def test_the_manuals_examples_hold(run):
    text = (MANUAL / "manage/prices.md").read_text() + (MANUAL / "reference/price-files.md").read_text()
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)))  # The first in each language.
    command, *printed = blocks["console"].splitlines()
    assert run(command.removeprefix("$ quotad ")).stdout.splitlines()[:-1] == printed[:-1]
    assert len(read(blocks["toml"]).draft.models) == 4
    exec(blocks["python"], {})
