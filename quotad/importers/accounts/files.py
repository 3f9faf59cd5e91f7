"""Reads the files of one import, in whichever form each is."""

from collections.abc import Iterable
from pathlib import Path

from quotad.importers.accounts import BulkError, newapi, own_form
from quotad.importers.accounts.conversion import Conversion
from quotad.importers.accounts.intake import Intake
from quotad.importers.accounts.tables import Row, read_table


def read_accounts(paths: Iterable[Path], conversion: Conversion | None = None) -> Intake:
    """Raises BulkError, which names the file and the place in it."""
    intake = Intake(conversion)
    from_newapi: dict[str, list[Row]] = {"users": [], "tokens": []}
    listed: dict[str, int] = {}
    for path in paths:
        table, own = read_table(path), []
        if not table.rows:
            intake.omitted[f"{path.name}, which has no rows"] = []
        for row in table.rows:
            kind = "tokens" if newapi.is_token(row[1]) else "users" if newapi.is_user(row[1]) else ""
            if kind:
                from_newapi[kind].append(row)
                listed[kind] = max(listed.get(kind, 0), table.listed_total)
            else:
                own.append(row)
        own_form.read_rows(own, intake)
    if listed:
        newapi.read_rows(from_newapi["users"], from_newapi["tokens"], intake)
    for kind, total in listed.items():
        if (missing := total - len(from_newapi[kind])) > 0:
            intake.omitted[f"{missing:,} of new-api's {total:,} {kind}, which are on pages that were not given"] = []
    if not intake.request.accounts:
        raise BulkError("there are no accounts to import")
    return intake
