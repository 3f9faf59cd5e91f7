"""The headers with which a caller puts a request in a session, and caps that."""

from collections.abc import Callable

from quotad.metering.rejections import Rejection
from quotad.v1.quota_pb2 import SessionBudget

ID_HEADER = "x-quotad-session"
LIMIT_HEADER = "x-quotad-session-limit"
HEADERS = ID_HEADER, LIMIT_HEADER
MAX_ID_LENGTH = 256
MAX_LIMIT_DIGITS = 18


def session_in(header: Callable[[str], str]) -> SessionBudget | None:
    """`header` gives a header's value, or "". Raises Rejection, so that no run goes uncapped by mistake."""
    id, limit = header(ID_HEADER), header(LIMIT_HEADER)
    if not (id or limit):
        return None
    if not (0 < len(id) <= MAX_ID_LENGTH and id.isascii()):
        raise Rejection(f"the header {ID_HEADER} must be 1 to {MAX_ID_LENGTH} ASCII characters")
    if limit and not (limit.isascii() and limit.isdigit() and len(limit) <= MAX_LIMIT_DIGITS):
        raise Rejection(f"the header {LIMIT_HEADER} must be a whole number of quota points")
    return SessionBudget(id=id, limit_quota=int(limit)) if limit else SessionBudget(id=id)
