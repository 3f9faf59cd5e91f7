"""The job that every contender is given."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

from quotad.bench.load import Server
from quotad.bench.rates import GROUP, Rates
from quotad.bench.run import Workload
from quotad.bench.script import Script

# Model, cache and completion ratios. Each is exact as a double, so that a Lua script's charges can be checked too.
RATIOS = {
    "gpt-4o": (1.25, 0.5, 4),
    "gpt-4.1": (1, 0.25, 4),
    "o1": (7.5, 0.5, 4),
    "o3": (1, 0.25, 4),
    "gpt-4-turbo": (5, 1, 3),
    "gpt-3.5-turbo": (0.25, 1, 3),
    "mistral-large": (1, 1, 3),
    "grok-4": (1.5, 0.25, 5),
}


class Ready(NamedTuple):
    """A server that has started, with its prices and accounts."""

    pid: int
    server: Server
    script: Script
    # Lists the accounts whose balances are wrong.
    check: Callable[[], list[str]]


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def start(self, directory: Path, workload: Workload) -> AbstractContextManager[Ready]: ...


def exact_rates() -> list[Rates]:
    return [
        Rates(name, *(Fraction(model) * Fraction(ratio) for ratio in (1, cache, completion)))
        for name, (model, cache, completion) in RATIOS.items()
    ]


def price_file() -> str:
    """The same ratios, for `quotad serve --prices`."""
    sections = {
        section: {name: ratios[index] for name, ratios in RATIOS.items()}
        for index, section in enumerate(("ModelRatio", "CacheRatio", "CompletionRatio"))
    }
    return json.dumps({**sections, "GroupRatio": {GROUP: 1}})
