from collections.abc import Iterable

from quotad.ledger.state import State

def load(chunks: Iterable[bytes]) -> State: ...
