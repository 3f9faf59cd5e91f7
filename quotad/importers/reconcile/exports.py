"""Reads the records of an exported log one at a time, so that memory does not grow with the file."""

import csv
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from quotad.importers.prices.draft import MAX_NESTING, quoted

MAX_ROW_CHARS = 1 << 19
REQUIRED_COLUMNS = ("model_name", "prompt_tokens", "completion_tokens", "quota", "other")

_HEADER_LINES = 20
_DELIMITERS = ",\t;|"
_NULLS = ("", "NULL", "null", "\\N")
_SEPARATORS = re.compile(r"[\s,:\ufeff]*")
_CLOSERS = {"[": "]", "{": "}"}
_decode_at = json.JSONDecoder(parse_float=Decimal).raw_decode


class LogError(ValueError):
    """A file that is not a log, or is damaged. The message names the place."""


class Record(NamedTuple):
    # "line 7" in a table, and "row 7" in JSON, where a line may hold many.
    place: str
    fields: dict[str, Any]
    # Why the fields cannot be trusted.
    fault: str = ""


def read_records(path: Path, totals: list[int] | None = None) -> Iterator[Record]:
    """Adds to `totals` how many rows each page of the API says that the whole log has."""
    try:
        with gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb") as file:
            start = file.peek(1024)
            text = io.TextIOWrapper(file, json.detect_encoding(start), newline="")
            is_json = start.decode(text.encoding, "ignore").lstrip().startswith(("{", "["))
            records = _json_records(text, [] if totals is None else totals) if is_json else _table_records(_lines(text))
            if (first := next(records, None)) is None:
                raise LogError("it has no rows of a log")
            yield first
            yield from records
    except UnicodeError as error:
        raise LogError(f"{path}: save the file as UTF-8: {error}") from None
    except (OSError, EOFError, zlib.error, LogError) as error:
        raise LogError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _json_records(text: TextIO, totals: list[int]) -> Iterator[Record]:
    def values() -> Iterator[Any]:
        # A large page comes in pieces, each key before its value.
        for before, value in itertools.pairwise(itertools.chain([None], _json_values(text))):
            yield {"total": value} if before == "total" else value

    rows = (row for value in values() for row in _rows_within(value, totals))
    return (Record(f"row {number}", row) for number, row in enumerate(rows, 1))


def _json_values(text: TextIO) -> Iterator[Any]:
    """Each value small enough to be a row, from any sequence of JSON documents. Larger ones are stepped into."""
    window, at, lines_before, more = "", 0, 0, True
    closers: list[str] = []

    def error(position: int, cause: str) -> LogError:
        line = lines_before + window.count("\n", 0, position) + 1
        return LogError(f"line {line}: {cause}")

    while more or at < len(window):
        if more and len(window) - at < 2 * MAX_ROW_CHARS:
            added = text.read(4 * MAX_ROW_CHARS)
            lines_before += window.count("\n", 0, at)
            window, at, more = window[at:] + added, 0, bool(added)
        elif skipped := _SEPARATORS.match(window, at).end() - at:  # type: ignore[union-attr]
            at += skipped
        elif closers and window[at] == closers[-1]:
            closers.pop()
            at += 1
        else:
            try:
                value, end = (None, at) if window[at] == "[" else _decode_at(window, at)
            except json.JSONDecodeError as fault:
                if not (more and window[at] == "{" and fault.pos - at > MAX_ROW_CHARS):
                    raise error(fault.pos, f"invalid JSON: {fault.msg}") from None
                value, end = None, at
            except (RecursionError, ValueError, ArithmeticError):
                raise error(at, f"a number is out of range, or the JSON is nested over {MAX_NESTING} deep") from None
            if end == at:
                closers.append(_CLOSERS[window[at]])
            if len(closers) > MAX_NESTING:
                raise error(at, f"the JSON is nested over {MAX_NESTING} deep")
            if type(value) is str and value in REQUIRED_COLUMNS:
                raise error(at, f"a row is over {MAX_ROW_CHARS} characters, or has lost its braces")
            at = max(end, at + 1)
            yield value
    if closers:
        raise error(at, f"the file is cut short: a closing {closers[-1]} is missing")


def _rows_within(value: Any, totals: list[int], depth: int = 0) -> Iterator[dict[str, Any]]:
    """Finds the rows under whatever wraps them: "data", "items", or the name of a table."""
    if depth > MAX_NESTING:
        raise LogError(f"the JSON is nested over {MAX_NESTING} deep")
    if isinstance(value, dict):
        if not value.keys().isdisjoint(REQUIRED_COLUMNS):
            yield value
            return
        if value.get("success") is False:
            raise LogError(f"it holds an error from new-api in place of rows: {quoted(value.get('message'))}")
        if type(value.get("total")) is int:
            totals.append(value["total"])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _rows_within(item, totals, depth + 1)


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_ROW_CHARS):
        if len(line) == MAX_ROW_CHARS:
            raise LogError(f"a line is over {MAX_ROW_CHARS} characters")
        yield line


def _table_records(lines: Iterator[str]) -> Iterator[Record]:
    header_line, delimiter, columns = _find_header(lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if not any(cells) or ("quota" in cells and _column_names(cells) == columns):
                continue
            fields = {column: cell for column, cell in zip(columns, cells, strict=False) if cell not in _NULLS}
            fits = not any(cells[len(columns) :]) and not any(columns[len(cells) :])
            fault = "" if fits else f"it has {len(cells)} cells, and the header has {len(columns)}"
            yield Record(f"line {header_line + reader.line_num}", {"other": ""} | fields, fault)
    except csv.Error as error:
        raise LogError(f"line {header_line + reader.line_num}: {error}") from None


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(itertools.islice(lines, _HEADER_LINES), 1):
        delimiter = max(_DELIMITERS, key=line.count)
        columns = _column_names(line.split(delimiter))
        if len(set(columns).intersection(REQUIRED_COLUMNS)) < 2:
            continue
        for column in REQUIRED_COLUMNS:
            if columns.count(column) != 1:
                raise LogError(f"line {number}: the header needs exactly one column named {column}")
        return number, delimiter, columns
    raise LogError(f"it is neither JSON nor a table whose header has {', '.join(REQUIRED_COLUMNS)}")


def _column_names(cells: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]
