"""Bearer tokens. The ledger keeps only a hash of each secret."""

import hashlib
import secrets

from quotad.journal.v1.journal_pb2 import Record, Setting, StoredToken
from quotad.ledger.admin.session import Session
from quotad.ledger.admin.standings import timestamp
from quotad.ledger.state import State
from quotad.v1.token_pb2 import Token

KEY_PREFIX = "token/"


def new_secret() -> str:
    return "qd_" + secrets.token_urlsafe(24)


def hash_of(secret: bytes) -> bytes:
    """A plain hash is enough, because a secret has 192 random bits."""
    return hashlib.sha256(secret).digest()


def store_token(session: Session, token: Token, secret: str) -> None:
    stored = StoredToken(token=token, secret_sha256=hash_of(secret.encode()))
    stored.token.MergeFrom(Token(create_time=timestamp(session.ledger.now_ms)))
    session.emit([Record(setting=Setting(key=KEY_PREFIX + token.name, token=stored))])


def stored_tokens(state: State) -> list[StoredToken]:
    return [setting.token for key, setting in state.settings.items() if key.startswith(KEY_PREFIX)]
