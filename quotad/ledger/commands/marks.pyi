from collections.abc import Iterable

from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.state.state import State

def first_alerts(state: State, kind: int, details: Iterable[str], most: int, forget: bool) -> list[Record]: ...
