from collections.abc import Callable
from typing import NamedTuple

from quotad.rpc.handler import Authenticator, Handler

class Outcome(NamedTuple):
    code: int
    message: str
    body: bytes

class Dispatcher:
    def __init__(self, authenticator: Authenticator, fail: Callable[[BaseException], None]) -> None: ...
    def refusal_of(self, authorization: bytes) -> Outcome | None: ...
    def outcome_of(self, handler: Handler, authorization: bytes, request: bytes) -> Outcome: ...
