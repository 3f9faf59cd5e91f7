"""Reads new-api's `options` table, saved as CSV. No error here quotes a row, since other options hold secrets."""

import csv
import io
import itertools
from typing import Any

from quotad.importers.prices.draft import PriceFileError

_HEADER_LINES = 20
_DELIMITERS = ",;\t|"


def rows_of(text: str) -> list[dict[str, Any]] | None:
    """None if the text is not such a table."""
    lines = io.StringIO(text)
    for number, line in enumerate(itertools.islice(lines, _HEADER_LINES), 1):
        delimiter = max(_DELIMITERS, key=line.count)
        columns = [cell.strip().strip("\"`'").lower() for cell in line.split(delimiter)]
        if "key" not in columns or "value" not in columns:
            continue
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            return [dict(zip(columns, map(str.strip, cells), strict=False)) for cells in reader]
        except csv.Error as error:
            raise PriceFileError(f"line {number + reader.line_num}: {error}") from None
    return None
