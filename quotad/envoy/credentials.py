"""Who a request says that it is from, and what of that the upstream may see."""

import re
from urllib.parse import unquote_plus

from quotad.constants import KEY_PREFIX
from quotad.envoy.head import Changes, Head
from quotad.envoy.settings import Issuer
from quotad.extproc.v1.extproc_pb2 import Metadata
from quotad.metering.rejections import Rejection, bad_key

JWT_FILTER = "envoy.filters.http.jwt_authn"

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
# Gateways read a key here too, so they could bill one key while quotad billed another.
_FOREIGN_HEADERS = ("mj-api-secret", "sec-websocket-protocol", "x-litellm-api-key", "ocp-apim-subscription-key")
# They would choose which of the operator's projects pays.
_PAYER_HEADERS = ("openai-organization", "openai-project", "x-goog-user-project")
_BEARER = re.compile(r"\Abearer +", re.IGNORECASE)


def key_in(head: Head, issuer: Issuer | None) -> str:
    """In the form that was hashed."""
    if foreign := [name for name in _FOREIGN_HEADERS if name in head.values]:
        raise bad_key(f"the API key cannot be sent in {foreign[0]}")
    keys = {_BEARER.sub("", text).strip() for text in _presented(head)} - {""}
    if issuer == "new-api":
        keys = set(map(_as_newapi_reads, keys))
    if len(keys) > 1:
        raise bad_key("the request has two different API keys")
    if not keys:
        raise bad_key("the request has no API key")
    return keys.pop()


def hide_key(head: Head, issuer: Issuer | None, changes: Changes) -> None:
    """Only the gateway that issued a key may see it, and that is never one of quotad's own."""
    if issuer and not any(_BEARER.sub("", text).strip().startswith(KEY_PREFIX) for text in _presented(head)):
        return
    changes.remove += [name for name in (*_KEY_HEADERS, *_PAYER_HEADERS) if name in head.values]
    kept = [text for name, text in head.parameters if name != "key"]
    if len(kept) < len(head.parameters):
        changes.set[":path"] = f"{head.path}?{'&'.join(kept)}".removesuffix("?")


def account_in_header(head: Head, name: str) -> str:
    try:
        return _named(head.only(name).encode("latin-1").decode())
    except UnicodeError:
        raise Rejection(f"the header {name} is not UTF-8") from None


def account_in_claim(metadata: Metadata, claim: str) -> str:
    """From each token that Envoy verified, under whatever name `payload_in_metadata` gave it."""
    payloads = metadata.filter_metadata[JWT_FILTER].fields.values()
    accounts = {payload.struct_value.fields[claim].string_value for payload in payloads} - {""}
    if len(accounts) > 1:
        raise Rejection("the request's tokens name two accounts", "no_account", 401)
    return _named(accounts.pop() if accounts else "")


def _named(account: str) -> str:
    if not account:
        raise Rejection("the request names no account", "no_account", 401)
    return account


def _presented(head: Head) -> list[str]:
    in_query = [unquote_plus(text.partition("=")[2]) for name, text in head.parameters if name == "key"]
    return [value for name in _KEY_HEADERS for value in head.values.get(name, ())] + in_query


def _as_newapi_reads(key: str) -> str:
    """It ignores the prefix, and reads whatever follows the next hyphen as a choice of channel."""
    return key if key.startswith(KEY_PREFIX) else "sk-" + key.removeprefix("sk-").partition("-")[0]
