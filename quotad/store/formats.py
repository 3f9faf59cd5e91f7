"""The versions of the journal. A directory's own is raised as it opens, and PostgreSQL's by `quotad store upgrade`."""

from quotad.ledger.records.block import FORMATS
from quotad.store.errors import StoreError

__all__ = ["FORMATS", "check_journal_format"]


def check_journal_format(place: object, found: int) -> None:
    if found not in FORMATS:
        known = " and ".join(map(str, FORMATS))
        raise StoreError(f"{place} is of format {found}, and this quotad reads format {known}")
