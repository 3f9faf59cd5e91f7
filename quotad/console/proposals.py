"""Works out a new price book from an edit, a file or an old version, and how it differs. It changes nothing."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from quotad.console.cards import Json
from quotad.console.link import Question
from quotad.currency import Exchange
from quotad.importers.prices.editing import on_channel, with_file, with_values
from quotad.importers.prices.files import parse_prices
from quotad.importers.prices.syncing import source_of
from quotad.pricing.changes import differences
from quotad.pricing.checks import encode_checked
from quotad.pricing.losses import losses
from quotad.pricing.schema import Table, decode_table
from quotad.refusals import invalid

MOST_SHOWN = 200


def propose(current: bytes, version: int, question: Question, earlier: bytes | None) -> Json:
    """`earlier` is the book to roll back to, if that is what is asked."""
    table, values = decode_table(current), question.values
    notes: list[str] = []
    source = ""
    try:
        if earlier:
            proposed = decode_table(earlier)
        elif "file" in values:
            file = parse_prices(question.file, Exchange(table.currency, recorded=table.rates))
            proposed = with_file(table, file.draft, keep_others="merge" in values)
            notes, source = file.notes, source_of(file.draft, Path(values["file"]))
        else:
            proposed = on_channel(values.get("channel"), _edit(values))(table)
        document = encode_checked(proposed)
    except ValueError as error:
        raise invalid(str(error)) from None
    changes = sorted(differences(table, proposed), key=lambda change: not change.tenfold)
    lost = [(loss.channel, loss.group, model) for loss in losses(document) for model in loss.models]
    return {
        "document": document,
        "base_version": version,
        "source": source,
        "notes": notes,
        "changes": [
            change._asdict() | {"tenfold": change.tenfold, "moves": [move._asdict() for move in change.moves]}
            for change in changes[:MOST_SHOWN]
        ],
        "changed": len(changes),
        "losses": lost[:MOST_SHOWN],
        "lost": len(lost),
    }


def _edit(values: dict[str, str]) -> Callable[[Table], Table]:
    assignments = msgspec.json.decode(values.get("values", "{}"), type=dict[str, str])
    return lambda table: with_values(table, values.get("name", ""), assignments.items())
