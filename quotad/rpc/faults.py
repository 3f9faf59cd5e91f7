"""Tells a fault that ends one call from one that must end the process.

The state changes only by whole records, which are queued for the journal as they are applied. So unless a record was
half applied, memory still agrees with the journal, however a call broke off.
"""

import logging
import time

from google.protobuf.message import DecodeError

from quotad.codec.memory import MalformedMessage
from quotad.ledger.ledger import BrokenInvariant
from quotad.refusals import Refused
from quotad.store.errors import Archived, Superseded, Unreachable

log = logging.getLogger(__name__)

FATAL = (BrokenInvariant, Superseded, Unreachable)
QUIET_S = 10  # A caller who repeats a failing call must not fill the log.

_logged_s: dict[type[Exception], float] = {}


def refusal_for(error: Exception) -> Refused:
    """What to answer for an exception that escaped a call. Raises it again if the state may be wrong."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, FATAL):
        raise error
    if isinstance(error, DecodeError | MalformedMessage):
        return Refused("MALFORMED_MESSAGE", str(error))
    if isinstance(error, Archived):
        return Refused("RECORD_ARCHIVED", str(error))
    if time.monotonic() - _logged_s.get(type(error), -QUIET_S) >= QUIET_S:
        _logged_s[type(error)] = time.monotonic()
        log.error("a call failed, and was answered INTERNAL", exc_info=error)
    return Refused("INTERNAL", f"the call failed with {type(error).__name__}: see the daemon's log")
