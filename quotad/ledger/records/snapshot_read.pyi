from collections.abc import Iterable

from quotad.ledger.state.state import State

def load(chunks: Iterable[bytes]) -> State: ...
