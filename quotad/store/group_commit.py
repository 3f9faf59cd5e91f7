"""Makes replies wait for the disk, with one sync for all that a turn of the event loop decided.

The sync runs on the loop's own thread. Every reply waits for it anyway, and requests that arrive meanwhile make the
next block larger.
"""

import asyncio
from collections.abc import Callable

from quotad.ledger.ledger import Ledger
from quotad.store.journal import Appender


class GroupCommit:
    def __init__(
        self,
        ledger: Ledger,
        journal: Appender,
        fail: Callable[[BaseException], None],
        confirm: Callable[[], None] | None = None,
    ) -> None:
        """`fail` must end the process: after a failed write, memory is ahead of the disk.

        Where others may write the journal, `confirm` raises unless this is still its writer.
        """
        self._confirm = confirm
        self._ledger = ledger
        self._journal = journal
        self._fail = fail
        self._call_soon = asyncio.get_running_loop().call_soon
        self._waiting: list[Callable[[], None]] = []
        self.new_alerts = asyncio.Event()
        """Set, and replaced, each time alerts or admin changes reach the disk."""

    def after_sync(self, callback: Callable[[], None]) -> None:
        if not self._waiting:
            self._call_soon(self._finish_turn)
        self._waiting.append(callback)

    async def synced(self) -> None:
        done = asyncio.Event()
        self.after_sync(done.set)
        await done.wait()

    def sync(self) -> None:
        block = self._ledger.take_block()
        if block is not None:
            self._journal.append(block)
            if block.has_alerts:
                self.new_alerts.set()
                self.new_alerts = asyncio.Event()
        if self._confirm:
            self._confirm()

    def _finish_turn(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            self.sync()
            for callback in waiting:
                callback()
        except Exception as error:
            self._fail(error)
