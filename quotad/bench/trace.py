"""Reads a CSV trace of token counts."""

import csv
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from quotad.bench import BenchError
from quotad.bench.workload import Tokens

# Case, spaces and punctuation in a heading do not matter.
INPUT_HEADINGS = ("input_tokens", "prompt_tokens", "context_tokens", "request_tokens")
OUTPUT_HEADINGS = ("output_tokens", "completion_tokens", "generated_tokens", "response_tokens")
TOTAL_LABELS = ("total", "totals", "grand total", "sum")
MAX_TITLE_LINES = 20
MAX_TOKENS = 10**9


class _Layout(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]
    input_column: int
    output_column: int


def read_trace(path: Path) -> list[Tokens]:
    try:
        # Only digits and English headings are read, so the encoding of the other columns does not matter.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
            traffic = list(_read_rows(lines, _find_headings(lines)))
    except (OSError, ValueError, csv.Error) as error:
        raise BenchError(f"{path}: {error}") from error
    if not traffic:
        raise BenchError(f"{path}: there are no requests under the headings")
    return traffic


def _find_headings(lines: Iterator[str]) -> _Layout:
    for number, line in zip(range(1, MAX_TITLE_LINES + 2), lines, strict=False):
        for delimiter in ",;\t|":
            headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            inputs, outputs = _columns(headings, INPUT_HEADINGS), _columns(headings, OUTPUT_HEADINGS)
            if not inputs or not outputs:
                continue
            if len(inputs + outputs) > 2:
                found = ", ".join(repr(headings[column]) for column in inputs + outputs)
                raise ValueError(f"line {number}: keep one input and one output column of {found}")
            return _Layout(number, delimiter, headings, inputs[0], outputs[0])
    raise ValueError(
        f"a trace is UTF-8 CSV with a column of input tokens ({', '.join(INPUT_HEADINGS)}) "
        f"and one of output tokens ({', '.join(OUTPUT_HEADINGS)}), and no such headings were found"
    )


def _columns(headings: list[str], wanted: tuple[str, ...]) -> list[int]:
    return [column for column, heading in enumerate(headings) if _letters(heading) in map(_letters, wanted)]


def _letters(heading: str) -> str:
    return re.sub("[^a-z0-9]", "", heading.lower())


def _read_rows(lines: Iterator[str], layout: _Layout) -> Iterator[Tokens]:
    rows = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
    for row in rows:
        if not "".join(row).strip() or row == layout.headings or row[0].strip().lower() in TOTAL_LABELS:
            continue
        try:
            if len(row) > len(layout.headings) and "".join(row[len(layout.headings) :]).strip():
                raise ValueError(f"it has {len(row)} cells under {len(layout.headings)} headings")
            yield Tokens(_count(row, layout.input_column, layout), 0, _count(row, layout.output_column, layout))
        except ValueError as error:
            raise ValueError(f"line {layout.line + rows.line_num}: {error}") from error


def _count(row: list[str], column: int, layout: _Layout) -> int:
    cell = row[column].strip() if column < len(row) else ""
    digits = cell if cell.isdecimal() else _without_formatting(cell, layout.delimiter)
    if not 0 < len(digits) < 20 or int(digits) > MAX_TOKENS:
        raise ValueError(f"{layout.headings[column]!r} is {cell[:40]!r}, not a whole number from 0 to {MAX_TOKENS}")
    return int(digits)


def _without_formatting(cell: str, delimiter: str) -> str:
    """The digits of "1,234", "56.0" or "7.8E+02", or else empty. Where cells end at ";", the first is "1.234"."""
    if re.fullmatch(r"\d(\.\d{1,20})?[eE]\+?\d\d?", cell) and Fraction(cell).denominator == 1:
        return str(Fraction(cell))
    thousands = "." if delimiter == ";" else ","
    number = re.fullmatch(rf"(\d+|[1-9]\d{{0,2}}(?:[{thousands}\s'\u2019]\d{{3}})+)(?:[.,]00?)?", cell)
    return re.sub(r"\D", "", number[1]) if number else ""
