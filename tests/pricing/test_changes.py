"""Comparing, editing and merging books."""

import pytest

from quotad.importers.prices.editing import with_file, with_values, without_models
from quotad.pricing import schema
from quotad.pricing.changes import Conflict, Move, differences, merge
from tests.support.books import read

BASE = """
groups = { default = 2, vip = 0.5 }
[models]
ratio = { model_ratio = 1, completion_ratio = 4 }
latest.alias = "dollar"
[models.dollar]
input = 3
output = 10
rules = [{ context_above = 9, input = 6, output = 20 }]
"""


def table_of(text=BASE):
    return schema.decode_table(read(text).document)


def edited(name, values, table=None):
    return with_values(table or table_of(), name, [tuple(pair.split("=")) for pair in values.split()])


def moves(name, values):
    return {
        (change.name, move.what): move.new
        for change in differences(table_of(), edited(name, values))
        for move in change.moves
    }


def test_a_model_ratio_moves_every_token_price():
    assert moves("ratio", "model_ratio=2")[("ratio", "output")] == "16"
    assert list(moves("dollar", "model_ratio=3").values()) == ["6", "20", "12", "40"]


def test_a_ratio_is_never_hidden_by_a_dollar_price():
    assert list(moves("dollar", "completion_ratio=2").values()) == ["6", "12"]
    mixed = edited("ratio", "output=5")
    assert edited("ratio", "completion_ratio=4", mixed) == table_of()


def test_setting_an_alias_detaches_it_with_the_prices_that_it_had():
    assert moves("latest", "output=11") == {("latest", "alias"): None, ("latest", "output"): "11"}


def test_groups_and_tools_are_set_and_removed():
    table = edited("vip", "group_ratio=0.7 group_ratio.gold=0.6 tool_price=3")
    assert (table.groups["vip"], table.group_for_group, table.tools["vip"]) == ("0.7", {"gold": {"vip": "0.6"}}, "3")
    assert edited("vip", "group_ratio=0.5 group_ratio.gold= tool_price=", table) == table_of()


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("ratio", "ouput=1", "Did you mean output"),
        ("ratio", "input=-1", "input: -1 is negative"),
        ("ratio", "per_call=", "not set"),
        ("dollar", "model_ratio=1", "cannot be scaled exactly"),
        ("dollar", "cache_read=1", "rule 1: .* lacks cache_read"),
        ("new", "cache_ratio=1", "no model ratio"),
    ],
)
def test_a_bad_edit_says_why(name, values, words):
    with pytest.raises(ValueError, match=words):
        edited(name, values)


@pytest.mark.parametrize(
    ("old", "new", "flagged"),
    [("1", "9.99", False), ("1", "10", True), ("2.5", "0.0000025", True), ("1", "0", True), (None, "1", False)],
)
def test_tenfold(old, new, flagged):
    assert Move("input", old, new).tenfold is flagged


def test_a_move_is_seen_through_ratios_rules_and_aliases():
    changes = differences(
        table_of(), table_of(BASE.replace("output = 20", "output = 200").replace('"dollar"', '"ratio"'))
    )
    assert [(change.name, change.tenfold) for change in changes] == [("dollar", True), ("latest", False)]
    assert Move("input", "3", "2") in changes[1].moves


def test_a_file_replaces_models_and_keeps_the_sections_that_it_lacks():
    replaced = with_file(table_of(), read({"ModelPrice": {"new": 1}}).draft, keep_others=False)
    assert (list(replaced.models), replaced.groups) == (["new"], {"default": "2", "vip": "0.5"})
    merged = with_file(table_of(), read({"ModelPrice": {"new": 1}, "GroupRatio": {"a": 1}}).draft, keep_others=True)
    assert (len(merged.models), merged.groups) == (4, {"default": "2", "vip": "0.5", "a": "1"})


def test_a_merge_takes_each_entry_from_the_side_that_changed_it():
    ours = edited("vip", "group_ratio.gold=0.1 group_ratio=0.4", edited("ratio", "model_ratio=2"))
    theirs = edited("vip", "group_ratio=0.4", without_models(table_of(), ["dollar"]))
    assert merge(table_of(), ours, theirs) == without_models(ours, ["dollar"])


def test_a_merge_names_its_conflicts():
    ours = edited("mine", "alias=dollar", edited("ratio", "model_ratio=2"))
    theirs = edited("ratio", "model_ratio=3", without_models(table_of(), ["dollar"]))
    with pytest.raises(Conflict, match=r"model 'ratio', model 'dollar' \(which 'mine' is an alias of\)"):
        merge(table_of(), ours, theirs)
