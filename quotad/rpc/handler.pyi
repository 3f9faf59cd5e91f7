from typing import NamedTuple

from quotad.deferred import Deferred

class Outcome(NamedTuple):
    code: int
    message: str
    body: bytes

class Caller: ...
class Authenticator: ...

class Handler:
    def answer(self, caller: Caller, request: bytes) -> Deferred[Outcome]: ...
    timed: bool
