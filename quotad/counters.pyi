from collections import Counter
from typing import NamedTuple

BUCKET_ENDS_NS: list[int]
receipts_by_marks: Counter[int]

class Counts(NamedTuple):
    operations: dict[str, int]
    refusals: dict[str, int]
    calls: list[int]
    call_ns: int
    unbooked_commits: int

def note_call(took_ns: int) -> None: ...
def read_counts() -> Counts: ...
