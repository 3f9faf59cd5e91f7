from quotad.ledger.state.accounts import Account
from quotad.ledger.state.state import State
from quotad.rpc.handler import Authenticator, Caller
from quotad.v1.token_pb2 import Token

class Bearer(Caller):
    token: Token
    scope: Account | None
    def __init__(self, token: Token, scope: Account | None) -> None: ...

class TokenAuthenticator(Authenticator):
    def __init__(self, state: State) -> None: ...
    def bearer_of(self, header: bytes) -> Bearer | None: ...

class Door(Authenticator):
    shut_because: str
    def __init__(self, state: State, shut_because: str = "") -> None: ...
    def check_open(self) -> None: ...
