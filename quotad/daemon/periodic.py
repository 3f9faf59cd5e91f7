"""What every kind of daemon does between calls, and when it can no longer trust itself."""

import asyncio
import logging
import os
from collections.abc import Callable
from typing import NoReturn

from quotad.clock import now_ms
from quotad.ledger.commands import shares, upkeep
from quotad.ledger.ledger import Ledger
from quotad.store.errors import StoreError
from quotad.store.group_commit import GroupCommit

log = logging.getLogger(__name__)

TEND_INTERVAL_S = 0.1
EXIT_FAILED = 70


def fail(error: BaseException) -> NoReturn:
    """Memory can no longer be trusted, so nothing more is written or answered. A restart recovers from the journal."""
    log.critical("stopping: %s", error, exc_info=None if isinstance(error, StoreError) else error)
    os._exit(EXIT_FAILED)


async def tend(
    ledger: Ledger, commits: GroupCommit, *chores: Callable[[], None], fail: Callable[[BaseException], None] = fail
) -> None:
    """Does what falls due even when no call arrives. The chores may see records that are not on disk yet."""
    try:
        while True:
            more_is_due = upkeep.advance(ledger, now_ms(), None)
            shares.warn_if_filling(ledger)
            while ledger.notices:
                log.warning("%s", ledger.notices.pop(0))
            await commits.synced()
            for chore in chores:
                chore()
            await asyncio.sleep(0 if more_is_due else TEND_INTERVAL_S)
    except Exception as error:
        fail(error)
