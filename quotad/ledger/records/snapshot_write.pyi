from collections.abc import Callable

from quotad.ledger.state.state import State

def save(state: State, write_chunk: Callable[[bytes], object]) -> None: ...
