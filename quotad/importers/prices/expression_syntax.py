"""Parses a new-api billing expression into a tree. Nothing here evaluates anything."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from quotad.importers.prices.draft import Inexpressible

MAX_CHARACTERS = 8_000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9][0-9_]{0,40}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})(?:[eE][+-]?[0-9]{1,2})?)
        | (?P<text>"[^"\\]*"|'[^'\\]*')
        | (?P<name>[A-Za-z_][A-Za-z_0-9]*)
        | (?P<symbol>&&|\|\||[<>=!]=|[-+*/<>!?:(),])
        | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_WORDS = {"and": "&&", "or": "||", "not": "!"}
_BINDING = {"||": 1, "&&": 2, **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 3), "+": 4, "-": 4, "*": 5, "/": 5}
_TIGHTEST = 6


class Node(NamedTuple):
    # "number", "text", "name", "call", "?", "!", or a binary operator.
    kind: str
    value: str = ""
    operands: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.operands

    def names(self) -> set[str]:
        return {node.value for node in self.walk() if node.kind == "name"}

    def argument_of(self, *functions: str) -> str | None:
        """The text, if this is a call of one of these functions on one text."""
        is_call = self.kind == "call" and self.value in functions
        return self.operands[0].value if is_call and [node.kind for node in self.operands] == ["text"] else None

    def number(self) -> Fraction:
        return Fraction(self.value.replace("_", ""))


def parse(expression: str) -> Node:
    """Raises ValueError for a malformed expression, and Inexpressible for one that goes beyond this grammar."""
    if len(expression) > MAX_CHARACTERS:
        raise ValueError(f"the expression is over {MAX_CHARACTERS:,} characters")
    if "|||" in expression or re.search(r"\bheader\s*\(", expression):
        raise Inexpressible("the expression reads the request's headers, or has rules after |||")
    parser = _Parser(expression.strip().removeprefix("v1:"))
    tree = parser.choice(0)
    parser.expect("end")
    return tree


class _Parser:
    def __init__(self, expression: str) -> None:
        self.tokens = [_token(match) for match in _TOKEN.finditer(expression)] + [Node("end")]
        self.tokens.reverse()

    def take(self, kind: str) -> bool:
        return self.tokens[-1].kind == kind and bool(self.tokens.pop())

    def expect(self, kind: str) -> None:
        if not self.take(kind):
            raise self.surprise(repr(kind) if kind != "end" else "an operator")

    def surprise(self, expected: str) -> Exception:
        found = self.tokens[-1]
        if found.kind == "name" and found.value in ("in", "contains", "matches", "startsWith", "endsWith"):
            return Inexpressible(f"the expression uses {found.value!r}")
        described = "the end" if found.kind == "end" else repr(found.value[:40] or found.kind)
        return ValueError(f"expected {expected} in the expression, and found {described}")

    def choice(self, depth: int) -> Node:
        condition = self.binary(1, depth)
        if not self.take("?"):
            return condition
        chosen = self.choice(depth + 1)
        self.expect(":")
        return Node("?", operands=(condition, chosen, self.choice(depth + 1)))

    def binary(self, binding: int, depth: int) -> Node:
        left = self.operand(depth)
        while _BINDING.get(self.tokens[-1].kind, 0) >= binding:
            operator = self.tokens.pop().kind
            depth += 1
            left = Node(operator, operands=(left, self.binary(_BINDING[operator] + 1, depth)))
        return left

    def operand(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise ValueError(f"the expression is nested over {MAX_DEPTH} deep")
        if self.take("!"):
            return Node("!", operands=(self.binary(_TIGHTEST, depth + 1),))
        if self.take("-"):
            return Node("-", operands=(Node("number", "0"), self.binary(_TIGHTEST, depth + 1)))
        if self.take("("):
            inner = self.choice(depth + 1)
            self.expect(")")
            return inner
        if self.tokens[-1].kind not in ("number", "text", "name"):
            raise self.surprise("a value")
        token = self.tokens.pop()
        return Node("call", token.value, self.arguments(depth)) if token.kind == "name" and self.take("(") else token

    def arguments(self, depth: int) -> tuple[Node, ...]:
        arguments: list[Node] = []
        while not self.take(")"):
            if arguments:
                self.expect(",")
            arguments.append(self.choice(depth + 1))
        return tuple(arguments)


def _token(match: re.Match[str]) -> Node:
    kind = str(match.lastgroup)
    text = match[kind]
    if kind == "other":
        if text in "%^[]{}.|\\":
            raise Inexpressible(f"the expression uses {text!r}")
        raise ValueError(f"the expression has a stray {text!r} at character {match.start(kind) + 1}")
    if kind == "symbol" or (kind == "name" and text in _WORDS):
        return Node(_WORDS.get(text, text))
    return Node(kind, text[1:-1] if kind == "text" else text)
