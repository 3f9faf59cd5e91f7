"""Compiles a new-api billing expression into a model's rules.

The tree is worked through symbolically. Each value is a list of cases: disjoint regions of requests, each with a sum of
variables times constants. A region becomes a rule, and its sum the rule's prices.
"""

import itertools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from quotad.importers.prices.draft import Inexpressible
from quotad.importers.prices.expression_choices import Choice, choices_in, conditions_of, tested_field
from quotad.importers.prices.expression_syntax import MAX_DEPTH, Node, parse
from quotad.pricing.checks import MAX_RULES
from quotad.pricing.decimals import finite_decimal
from quotad.pricing.kinds import INPUT_KINDS, OUTPUT_KINDS
from quotad.pricing.schema import WEEKDAYS, Model, Rule
from quotad.pricing.tiers import Prices, model_of
from quotad.times import time_zone

# A kind of token is counted in the first of its variables that the expression names, or else in the last.
_VARIABLES = {
    "input": ("p",),
    "cache_read": ("cr", "p"),
    "cache_write": ("cc", "p"),
    "cache_write_1h": ("cc1h", "p"),
    "audio_input": ("ai", "p"),
    "cached_audio": ("cr", "ai", "p"),
    "image_input": ("img", "p"),
    "cached_image": ("img_cr", "cr", "img", "p"),
    "output": ("c",),
    "reasoning": ("c",),
    "audio_output": ("ao", "c"),
    "image_output": ("img_o", "c"),
}
_TOKENS = {"len", *itertools.chain(*_VARIABLES.values())}
_CONSTANT = ""
_SECONDS = "u(seconds)"
# The terms of a sum that are not tokens, and the price that each adds to.
_UNITS = {_CONSTANT: "per_call", "image_count": "per_call", _SECONDS: "per_second"}
_MILLION = 1_000_000
_OF_CONSTANTS: dict[tuple[str, int], Callable[..., Fraction | int]] = {
    ("fixed", 1): lambda dollars: dollars * _MILLION,
    ("abs", 1): abs,
    ("ceil", 1): math.ceil,
    ("floor", 1): math.floor,
    ("max", 2): max,
    ("min", 2): min,
}
_ENDLESS = 10**15
# The half-open range of each thing that a condition can test. Weekday 0 is Sunday.
_AXES = {"context": (0, _ENDLESS), "output": (0, _ENDLESS), "hour": (0, 24), "minute": (0, 60), "weekday": (0, 7)}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

Region = dict[str, tuple[int, int]]
Sum = dict[str, Fraction]
Priced = list[tuple[Rule, Prices]]


class _Case(NamedTuple):
    region: Region
    sum: Sum
    tier: str = ""


def compile_expression(expression: str, dollar_scale: Decimal) -> Model:
    """Raises ValueError if the expression is malformed, and Inexpressible if no rules give the same charges."""
    try:
        return _compile(parse(expression), dollar_scale)
    except RecursionError:
        raise ValueError(f"the expression is nested over {MAX_DEPTH} deep") from None


def _compile(tree: Node, dollar_scale: Decimal) -> Model:
    if unknown := tree.names() - {"image_count", *_TOKENS}:
        raise Inexpressible(f"the expression uses the variable {min(unknown)[:40]!r}")
    # A task's expression, which reads u(), gives dollars and not millionths.
    is_task = any(node.argument_of("u") is not None for node in tree.walk())
    compiler = _Compiler(tree.names(), Fraction(dollar_scale) * (_MILLION if is_task else 1))
    by_choice = {choice: compiler.cases_for(tree, choice) for choice in choices_in(tree)}
    every_sum = [case.sum for cases in by_choice.values() for case in cases]
    units = {kind for name, kind in _UNITS.items() if any(total.get(name) for total in every_sum)}
    priced = {
        choice: [(compiler.rule(case), compiler.prices(case.sum, units)) for case in cases]
        for choice, cases in by_choice.items()
    }
    (_, standard), *others = priced[frozenset()]
    rules = [*_chosen_rules(priced), *((rule, prices) for rule, prices in others if prices != standard)]
    _check_case_count(len(rules))
    return model_of(standard, rules)


def _chosen_rules(priced: dict[Choice, Priced]) -> Priced:
    """The rules for requests that make a choice. The first match wins, so the most particular come first."""
    seen: dict[str, Priced] = {}
    rules: Priced = []
    for choice, own in reversed(priced.items()):
        conditions = conditions_of(choice)
        if str(conditions) in seen:
            if seen[str(conditions)] != own:
                raise Inexpressible("the expression gives two prices to one service tier or option")
        elif any(own != theirs for fewer, theirs in priced.items() if fewer < choice):
            rules += [(replace(rule, **conditions), prices) for rule, prices in own]
        seen[str(conditions)] = own
    return rules


class _Compiler:
    def __init__(self, names: set[str], dollar_scale: Fraction) -> None:
        self.variable_of = {
            kind: next((name for name in choices if name in names), choices[-1]) for kind, choices in _VARIABLES.items()
        }
        self.dollar_scale = dollar_scale
        # What the conditions measure: a rule has room for one context variable and one zone.
        self.settings: dict[str, str] = {}
        self.choice: Choice = frozenset()

    def cases_for(self, tree: Node, choice: Choice) -> list[_Case]:
        self.choice = choice
        return sorted(self.cases(tree, _AXES), key=lambda case: list(case.region.values()))

    def cases(self, node: Node, region: Region) -> list[_Case]:
        if node.kind == "number":
            return [_Case(region, {_CONSTANT: node.number()})]
        if node.kind == "name":
            return [_Case(region, {node.value: Fraction(1)})]
        if node.argument_of("u") in ("seconds", "duration"):
            return [_Case(region, {_SECONDS: Fraction(1)})]
        if node.kind == "call" and (function := _OF_CONSTANTS.get((node.value, len(node.operands)))):
            fault = f"the expression uses {node.value}() on something other than a number"
            value = function(*(self.constant(operand, region, fault) for operand in node.operands))
            return [_Case(region, {_CONSTANT: Fraction(value)})]
        if node.kind == "call" and node.value == "tier":
            if len(node.operands) != 2 or node.operands[0].kind != "text":
                raise ValueError("tier() takes a name in quotes and a cost")
            return [case._replace(tier=node.operands[0].value) for case in self.cases(node.operands[1], region)]
        if node.kind == "?":
            condition, chosen, otherwise = node.operands
            branches = self.split(condition, region)
            found = (case for part, holds in branches for case in self.cases(chosen if holds else otherwise, part))
        elif node.kind in ("+", "-", "*", "/"):
            found = (
                _Case(right.region, _combine(node.kind, left.sum, right.sum), left.tier or right.tier)
                for left in self.cases(node.operands[0], region)
                for right in self.cases(node.operands[1], left.region)
            )
        elif node.kind == "call":
            raise Inexpressible(f"the expression's cost uses {node.value[:40]}()")
        else:
            raise ValueError(f"the expression has {(node.value[:40] or node.kind)!r} where a cost belongs")
        cases = list(itertools.islice(found, MAX_RULES + 1))
        _check_case_count(len(cases))
        return cases

    def constant(self, node: Node, region: Region, fault: str) -> Fraction:
        cases = self.cases(node, region)
        if len(cases) != 1 or cases[0].sum.keys() != {_CONSTANT}:
            raise Inexpressible(fault)
        return cases[0].sum[_CONSTANT]

    def split(self, node: Node, region: Region) -> list[tuple[Region, bool]]:
        """Cuts the region into parts in each of which the condition always holds or never does."""
        if node.kind == "!":
            return [(part, not holds) for part, holds in self.split(node.operands[0], region)]
        if tested := tested_field(node):
            return [(region, (tested in self.choice) == (node.kind == "=="))]
        if node.kind in _MIRRORED:
            return self.compare(node, region)
        if node.kind not in ("&&", "||"):
            raise Inexpressible("the expression has a condition that is not a comparison")
        parts = []
        for part, holds in self.split(node.operands[0], region):
            parts += [(part, holds)] if holds == (node.kind == "||") else self.split(node.operands[1], part)
            _check_case_count(len(parts))
        return parts

    def compare(self, node: Node, region: Region) -> list[tuple[Region, bool]]:
        (subject, limit), operator = node.operands, node.kind
        if subject.kind == "number":
            subject, limit, operator = limit, subject, _MIRRORED[operator]
        axis = self.axis(subject)
        value = self.constant(limit, region, "the expression compares with something other than a number")
        start, end = region[axis]
        first_equal, first_above = (min(max(cut, start), end) for cut in (math.ceil(value), math.floor(value) + 1))
        if operator in ("==", "!="):
            equal = operator == "=="
            spans = [(start, first_equal, not equal), (first_equal, first_above, equal), (first_above, end, not equal)]
        else:
            cut = first_equal if operator in ("<", ">=") else first_above
            spans = [(start, cut, "<" in operator), (cut, end, ">" in operator)]
        return [(region | {axis: (low, high)}, holds) for low, high, holds in spans if low < high]

    def axis(self, node: Node) -> str:
        if node.kind == "name" and node.value == "c":
            return "output"
        if node.kind == "name" and node.value in ("len", "p"):
            self.settle("measure of input", node.value)
            return "context"
        if (zone := node.argument_of("hour", "minute", "weekday")) is not None:
            self.settle("time zone", zone or "UTC")
            time_zone(zone or "UTC")
            return node.value
        raise Inexpressible(
            "the expression has a condition on something other than len, p, c, hour(), minute(), weekday() or the "
            "request's service tier, size, quality or resolution"
        )

    def settle(self, what: str, value: str) -> None:
        if self.settings.setdefault(what, value) != value:
            raise Inexpressible(f"the expression's conditions use more than one {what}")

    def prices(self, total: Sum, units: set[str]) -> Prices:
        amounts = {
            kind: total.get(name, Fraction(0)) + (total.get("len", 0) if kind in INPUT_KINDS else 0)
            for kind, name in self.variable_of.items()
        }
        for unit in sorted(units):
            amounts[unit] = Fraction(sum(total.get(name, 0) for name in _UNITS if _UNITS[name] == unit), _MILLION)
        if "per_second" in units:
            if total.keys() & _TOKENS:
                raise Inexpressible("the expression prices both seconds and tokens")
            amounts = {unit: amounts[unit] for unit in units}  # Free tokens would excuse a missing duration.
        prices = {}
        for kind, amount in amounts.items():
            price = finite_decimal(amount * self.dollar_scale)
            if price is None or price < 0:
                raise Inexpressible("the expression gives a price that is negative or not a finite decimal")
            prices[kind] = price
        return prices

    def rule(self, case: _Case) -> Rule:
        (context_start, context_end), (output_start, output_end), hours, minutes, weekdays = case.region.values()
        uncounted = []
        if case.region["context"] != _AXES["context"] and self.settings["measure of input"] == "p":
            uncounted += [kind for kind in INPUT_KINDS if self.variable_of[kind] != "p"]
        if case.region["output"] != _AXES["output"]:
            uncounted += [kind for kind in OUTPUT_KINDS if self.variable_of[kind] != "c"]
        spans, all_week = _spans(hours, minutes), weekdays == _AXES["weekday"]
        return Rule(
            name=case.tier,
            context_above=context_start - 1 if context_start else None,
            context_up_to=context_end - 1 if context_end < _ENDLESS else None,
            output_above=output_start - 1 if output_start else None,
            output_up_to=output_end - 1 if output_end < _ENDLESS else None,
            uncounted=tuple(uncounted),
            hours=spans,
            weekdays=() if all_week else tuple(WEEKDAYS[day - 1] for day in range(*weekdays)),
            zone="UTC" if not spans and all_week else self.settings["time zone"],
            prices={},
        )


def _spans(hours: tuple[int, int], minutes: tuple[int, int]) -> tuple[str, ...]:
    """None for the whole day."""
    if minutes != _AXES["minute"]:
        spans = [(hour * 60 + minutes[0], hour * 60 + minutes[1]) for hour in range(*hours)]
    else:
        spans = [] if hours == _AXES["hour"] else [(hours[0] * 60, hours[1] * 60)]
    return tuple("-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in span) for span in spans)


def _check_case_count(count: int) -> None:
    if count > MAX_RULES:
        raise Inexpressible(f"the expression has over {MAX_RULES} cases")


def _combine(operator: str, left: Sum, right: Sum) -> Sum:
    if operator in "+-":
        sign = 1 if operator == "+" else -1
        return {name: left.get(name, Fraction(0)) + sign * right.get(name, Fraction(0)) for name in left | right}
    if operator == "*" and left.keys() == {_CONSTANT}:
        left, right = right, left
    if right.keys() != {_CONSTANT}:
        raise Inexpressible("the expression multiplies or divides by a count of tokens")
    factor = right[_CONSTANT]
    if operator == "/" and not factor:
        raise ValueError("the expression divides by zero")
    return {name: amount * factor if operator == "*" else amount / factor for name, amount in left.items()}
