from collections.abc import Iterator

from quotad.ledger.groups import Group

def pick(group: Group, alerts: bool) -> Iterator[list[tuple[int, bytes]]]: ...
