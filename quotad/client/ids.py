"""Request ids. They are drawn many at a time, since a system call for each would take a twentieth of a Reserve."""

import os

_BYTES = 16
_DRAWN_AT_ONCE = 64
_drawn: list[str] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drawn.clear)


def new_id() -> str:
    try:
        return _drawn.pop()
    except IndexError:
        first, *rest = os.urandom(_BYTES * _DRAWN_AT_ONCE).hex(" ", _BYTES).split()
        _drawn.extend(rest)
        return first
