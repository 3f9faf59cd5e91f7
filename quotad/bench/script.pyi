from collections.abc import Mapping, Sequence

from quotad.bench.workload import Request

class Script:
    def __init__(self, requests: Sequence[Request], accounts: Mapping[str, bool]) -> None: ...
    def spending(self) -> dict[str, int]: ...
