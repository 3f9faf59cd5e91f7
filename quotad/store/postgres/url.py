"""Reads --store. No message here repeats any of it until it is known which part is the password."""

import re
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from quotad.store.errors import StoreError

_SECRETS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_MALFORMED = (
    "--store is not a URL of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE. "
    "In a password, write @ as %40, / as %2F, & as %26 and % as %25"
)


def parameters_of(url: str) -> dict[str, str]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError(_MALFORMED)
    try:
        parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise StoreError(_MALFORMED) from None
    # A bare @ or / in a password makes the rest of it a host, a port or a database's name.
    host, port, database = (parameters.get(name, "") for name in ("host", "port", "dbname"))
    if "@" in host + database or not re.fullmatch("[0-9,]*", port):
        raise StoreError(_MALFORMED)
    return parameters


def without_secrets(url: str) -> str:
    kept = {name: value for name, value in parameters_of(url).items() if name not in _SECRETS}
    return "postgresql://?" + urlencode(kept, safe="/,", quote_via=quote)


def describe(url: str) -> str:
    parameters = parameters_of(url)
    hosts, ports = parameters.get("host", "").split(","), parameters.get("port", "").split(",")
    ports += ports[-1:] * len(hosts)
    servers = ",".join(f"{host}:{port}" if port else host for host, port in zip(hosts, ports, strict=False))
    return f"the database {servers}/{parameters.get('dbname', '')}"
