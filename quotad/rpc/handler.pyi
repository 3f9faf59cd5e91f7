from typing import NamedTuple

from quotad.later import Later

class Outcome(NamedTuple):
    code: int
    message: str
    body: bytes

class Caller: ...
class Authenticator: ...

class Handler:
    def answer(self, caller: Caller, request: bytes) -> Later[Outcome]: ...
    timed: bool
