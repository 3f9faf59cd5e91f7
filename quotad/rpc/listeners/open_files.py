"""Shares the limit on open files between the ports. Clients must never take the descriptors that the store needs."""

import contextlib
import resource

SPARE_FILES = 128
HTTP_CONNECTIONS = 1024


def gateway_connections(wanted: int) -> int:
    http = http_connections()
    allowed = _allow(wanted + http + SPARE_FILES)
    return min(wanted, max(allowed - http - SPARE_FILES, allowed // 2))


def http_connections() -> int:
    return _allow(5 * HTTP_CONNECTIONS) // 5


def _allow(needed: int) -> int:
    """Raises the limit as far as needed and allowed, and returns how many of `needed` fit under it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return needed
    with contextlib.suppress(OSError, ValueError):
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return soft
