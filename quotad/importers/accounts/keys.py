"""Reads keys that something else issued, and hashes them. No error quotes one."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from quotad.constants import KEY_HINT_CHARACTERS
from quotad.importers.accounts import BulkError, cells, newapi
from quotad.importers.accounts.fields import Fields
from quotad.importers.accounts.newapi_names import Gateway, Wallets
from quotad.importers.accounts.tables import Row, read_table
from quotad.v1.key_pb2 import ImportedKey

_SECRET = re.compile(r"[!-)+-~]{16,512}")  # No `*`, with which lists of keys are masked.


def read_keys(paths: Iterable[Path], gateway: Gateway) -> tuple[list[ImportedKey], list[str]]:
    """Takes rows of `account`, `key` and optionally `name`, or new-api's users and tokens.

    Also returns the tokens that have no account here, which must not hold up the rest.
    """
    rows = [row for path in paths for row in read_table(path).rows]
    own = [row for row in rows if "account" in row[1]]
    others = [row for row in rows if "account" not in row[1]]
    for place, row in others:
        if newapi.kind_of(row) not in ("users", "tokens"):
            raise BulkError(f"{place}: it needs the columns account and key, unless it is new-api's user or token")
    missing: list[str] = []
    keys = [*map(_own_key, own), *_newapi_keys(others, gateway, missing)]
    if missing and not keys:
        raise BulkError(f'unknown account "{missing[0]}": run `quotad account import` first')
    if not keys:
        raise BulkError("there are no keys to import")
    return keys, missing


def _own_key(row: Row) -> ImportedKey:
    fields = Fields(*row)
    key = _hashed(fields.required("key", _secret))
    key.owner = fields.required("account", cells.text)
    key.name = f"{key.owner}/{fields.optional('name', cells.text, 'key-' + key.secret_sha256[:4].hex())}"
    return key


def _newapi_keys(rows: list[Row], gateway: Gateway, missing: list[str]) -> Iterator[ImportedKey]:
    """Each goes on the account that `quotad account import` made for its token, which has the token's limits."""
    entries = [fields for row in rows if not (fields := Fields(*row)).is_totals("id")]
    users = [fields for fields in entries if newapi.kind_of(fields.row) == "users"]
    tokens = [fields for fields in entries if newapi.kind_of(fields.row) == "tokens"]
    if not tokens:
        return
    if not users:
        raise BulkError("new-api's tokens name their users by id, so give the file of users too")
    owners = {user.required("id", cells.whole_number): user for user in users}
    wallets = Wallets(gateway)
    for token in tokens:
        owner = owners.get(user_id := token.required("user_id", cells.whole_number))
        if owner and not (owner.is_deleted() or token.is_deleted()):
            key = _hashed("sk-" + token.required("key", _secret).removeprefix("sk-"))
            key.name = f"{wallets.of(user_id)}/{token.required('id', cells.whole_number)}"
            if key.name in wallets.names:
                yield key
            else:
                missing.append(key.name)


def _secret(value: object) -> str:
    if not (isinstance(value, str) and _SECRET.fullmatch(value.strip())):
        raise ValueError("must be 16 to 512 printable ASCII characters, with no space, and not masked with *")
    return value.strip()


def _hashed(secret: str) -> ImportedKey:
    return ImportedKey(secret_sha256=hashlib.sha256(secret.encode()).digest(), hint=secret[-KEY_HINT_CHARACTERS:])
