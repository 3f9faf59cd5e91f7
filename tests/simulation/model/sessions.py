"""The caps on agents' runs."""

from tests.simulation.model.entities import Session, capped_sum
from tests.simulation.model.prices import MAX


def _open_holds(books, account, id, own=None):
    return [hold for hold in books.open_holds(own) if hold.account is account and hold.request.session.id == id]


def _limit(session, given):
    return min(session.limit, given.limit_quota if given.HasField("limit_quota") else MAX)


def room(books, account, given, own=None):
    """MAX where no session is given, or it has no limit."""
    session = books.sessions.get((account, given.id)) or Session(MAX)
    held = sum(hold.quota for hold in _open_holds(books, account, given.id, own))
    return MAX if (limit := _limit(session, given)) == MAX else limit - capped_sum(session.charges, MAX) - held


def use(books, account, given, charged=0, expired=0):
    if given.id:
        session = books.sessions.setdefault((account, given.id), Session(MAX))
        session.limit, session.used_ms = _limit(session, given), books.now_ms
        session.expired = max(0, session.expired + expired)
        session.charges.append(charged)


def forget_idle(books):
    for (account, id), session in list(books.sessions.items()):
        idle_ms = max(books.limits.session_idle_ms, books.limits.late_commit_ms * bool(session.expired))
        if session.used_ms + idle_ms <= books.now_ms and not _open_holds(books, account, id):
            del books.sessions[account, id]
