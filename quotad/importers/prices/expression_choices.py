"""The fields of a request that a billing expression tests, and the conditions of a rule that stand for them."""

import itertools
import math
from typing import Any

from quotad.importers.prices.draft import Inexpressible, quoted
from quotad.importers.prices.expression_syntax import Node
from quotad.pricing.checks import MAX_RULES

_OPTIONS = ("size", "quality", "resolution")
_TIERS = {
    **{("service_tier", tier): tier for tier in ("priority", "flex", "ultrafast")},
    ("service_tier", "fast"): "priority",
    ("speed", "fast"): "priority",
}

# Fields and their values. Any other field has a value that the expression never names.
Choice = frozenset[tuple[str, str]]


def tested_field(node: Node) -> tuple[str, str] | None:
    """The field and the value, if the node is such as `param("size") == "512x512"`."""
    if node.kind in ("==", "!="):
        for call, value in (node.operands, node.operands[::-1]):
            if value.kind == "text" and (field := call.argument_of("param", "u")) is not None:
                return field, value.value
    return None


def choices_in(tree: Node) -> list[Choice]:
    """Every way in which a request can answer the expression's tests, with the fewest fields first."""
    values: dict[str, set[str]] = {}
    for field, value in filter(None, map(tested_field, tree.walk())):
        if (field, value) not in _TIERS and (field not in _OPTIONS or not value):
            raise Inexpressible(f"the expression tests the request's {quoted(field)} for {quoted(value)}")
        values.setdefault(field, set()).add(value)
    if {"speed", "service_tier"} <= values.keys():
        raise Inexpressible("the expression tests both speed and service_tier, which are one thing here")
    if math.prod(len(named) + 1 for named in values.values()) > MAX_RULES:
        raise Inexpressible(f"the expression has over {MAX_RULES} cases")
    answers = ([None, *((field, value) for value in sorted(values[field]))] for field in sorted(values))
    return sorted((frozenset(filter(None, chosen)) for chosen in itertools.product(*answers)), key=len)


def conditions_of(choice: Choice) -> dict[str, Any]:
    """As fields of a Rule."""
    return {
        "service_tier": next((_TIERS[pair] for pair in choice if pair in _TIERS), None),
        "options": {field: value.lower() for field, value in sorted(choice) if field in _OPTIONS},
    }
