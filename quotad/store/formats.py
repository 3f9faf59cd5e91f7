"""The versions of the journal. Opening a journal never changes its format: only `quotad store upgrade` does."""

from quotad.store.errors import StoreError

FORMATS = [1]
"""Those that this quotad reads and writes, oldest first. A new journal has the last."""


def check_journal_format(place: object, found: int) -> None:
    if found not in FORMATS:
        known = " and ".join(map(str, FORMATS))
        raise StoreError(f"{place} is of format {found}, and this quotad reads format {known}")
