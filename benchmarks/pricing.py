"""Times the pricing kernel against the same formula in `decimal`.

    .venv/bin/python benchmarks/pricing.py

The kernel's time is all of Tariff.price: it validates the usage, picks the tier, sums and rounds. The `decimal` side
has its ratios parsed beforehand, and validates nothing. Each figure is the best of several runs, in CPU time.
"""

import decimal
import functools
import json
import time
import timeit
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from quotad.importers.prices.files import parse_prices
from quotad.pricing.book import Book
from quotad.pricing.pricer import Pricer
from quotad.v1.usage_pb2 import Usage

# Name, (input, cached, output), (model, cache, completion and group ratios).
CASES = [
    ("tokens", (827, 0, 338), ("0.125", "1", "8", "1")),
    ("cache and group", (357_360, 30_208, 100), ("1.25", "0.1", "6", "0.3")),
    ("19-place ratios", (4_000, 1_024, 512), ("0.0714285714285714286", "0.1", "8.333333333333334", "0.8")),
]
BOOK = b"[models.x]\ninput = 2\noutput = 8\naudio_input = 30\n[models.video]\nper_second = 0.1\n"
TEXT = {"input_tokens": 827, "output_tokens": 338}
EXTRAS: dict[str, tuple[str, dict[str, Any]]] = {
    "reasoning, audio": ("x", TEXT | {"reasoning_tokens": 900, "audio_input_tokens": 50}),
    "a tool call": ("x", TEXT | {"tool_calls": {"web_search": 2}}),
    "a multiplier": ("x", TEXT | {"multipliers": {"inference_geo": "1.1"}}),
    "seconds": ("video", {"duration": {"seconds": 8}}),
    "another model": ("x", TEXT | {"other_models": [{"model": "x", "usage": TEXT}]}),
}
RUNS = 7
KERNEL_CALLS = 2_000_000
DECIMAL_CALLS = 50_000


def in_decimal(counts: tuple[int, int, int], ratios: tuple[str, ...]) -> Callable[[], int]:
    fresh, cached, output = counts
    model, cache, completion, group = map(Decimal, ratios)
    one = Decimal(1)

    def price() -> int:
        exact = (fresh + cached * cache + output * completion) * model * group
        return max(int(exact.quantize(one, decimal.ROUND_HALF_UP)), 1) if exact else 0

    return price


def pricer_for(ratios: tuple[str, ...]) -> Pricer:
    sections = ("ModelRatio", "CacheRatio", "CompletionRatio", "GroupRatio")
    prices = {section: {"x": ratio} for section, ratio in zip(sections, ratios, strict=True)}
    return Pricer(Book(parse_prices(json.dumps(prices).encode()).document, 1), "x", "x")


def best_seconds(run: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(run, timer=time.process_time, repeat=RUNS, number=number))


def compare(name: str, counts: tuple[int, int, int], ratios: tuple[str, ...]) -> None:
    pricer, formula = pricer_for(ratios), in_decimal(counts, ratios)
    usage = Usage(input_tokens=counts[0], cache_read_tokens=counts[1], output_tokens=counts[2]).SerializeToString()
    if pricer.price(usage, 0) != formula():
        raise SystemExit(f"{name}: the kernel gives {pricer.price(usage, 0)} and decimal {formula()}")
    kernel_ns = best_seconds(lambda: pricer.price(usage, 0, KERNEL_CALLS), 1) * 1e9 / KERNEL_CALLS
    decimal_ns = best_seconds(formula, DECIMAL_CALLS) * 1e9 / DECIMAL_CALLS
    print(f"{name:18}{kernel_ns:10.1f}{decimal_ns:12.0f}{decimal_ns / kernel_ns:8.0f}x")


def main() -> None:
    decimal.getcontext().prec = 80
    print(f"{'':18}{'kernel ns':>10}{'decimal ns':>12}{'ratio':>9}")
    for case in CASES:
        compare(*case)
    book = Book(parse_prices(BOOK).document, 1)
    for name, (model, fields) in EXTRAS.items():
        run = functools.partial(Pricer(book, model, "default").price, Usage(**fields).SerializeToString(), 0, 200_000)
        print(f"{name:18}{best_seconds(run, 1) * 1e9 / 200_000:10.1f}")
    largest = Usage(output_tokens=2**58, other_models=EXTRAS["another model"][1]["other_models"] * 16)
    fit = functools.partial(Pricer(book, "x", "default").affordable_output, largest.SerializeToString(), 0, 10**9)
    print(f"fit_output with 16 other models and a limit of 2^58: {best_seconds(fit, 100) * 1e4:.0f} µs")


if __name__ == "__main__":
    main()
