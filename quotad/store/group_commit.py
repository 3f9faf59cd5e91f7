"""Makes replies wait for the disk, with one sync for a whole block of decisions.

While one block is being written, the loop decides the next. It is taken as soon as the first is on disk, so the slower
the disk, the larger the blocks.
"""

import asyncio
from collections.abc import Callable

from quotad.ledger.ledger import Ledger
from quotad.store.journal import Appender

Callback = Callable[[], None]


class GroupCommit:
    def __init__(
        self,
        ledger: Ledger,
        journal: Appender,
        fail: Callable[[BaseException], None],
        confirm: Callback | None = None,
    ) -> None:
        """`fail` must end the process: after a failed write, memory is ahead of the disk.

        Where others may write the journal, `confirm` raises unless this is still its writer.
        """
        self._confirm = confirm
        self._ledger = ledger
        self._journal = journal
        self._fail = fail
        self._call_soon = asyncio.get_running_loop().call_soon
        self._is_advancing = False  # Whether `_advance` is going to be called.
        self._in_flight: list[Callback] = []
        self._waiting: list[Callback] = []
        self._alerts_in_flight = False
        self.new_alerts = asyncio.Event()
        """Set, and replaced, each time alerts or admin changes reach the disk."""

    def after_sync(self, callback: Callback) -> None:
        self._waiting.append(callback)
        if not self._is_advancing:
            self._is_advancing = True
            self._call_soon(self._advance)

    async def synced(self) -> None:
        """Later decisions may have been made by the time it returns."""
        done = asyncio.Event()
        self.after_sync(done.set)
        await done.wait()

    def sync(self) -> None:
        """Holds the loop until the whole of the present state is on disk."""
        self._journal.finish_append()
        if (block := self._ledger.take_block()) is not None:
            self._journal.append(block)
            if block.has_alerts:
                self._announce_alerts()

    def _advance(self) -> None:
        """Ends the write in flight, begins the next, and answers those whom that leaves nothing to wait for."""
        try:
            self._journal.finish_append()
            if self._confirm:
                self._confirm()
            if self._alerts_in_flight:
                self._announce_alerts()
            durable, self._in_flight, self._waiting = self._in_flight, self._waiting, []
            if (block := self._ledger.take_block()) is not None:
                self._alerts_in_flight = block.has_alerts
                self._journal.begin_append(block, self._advance)
            else:
                durable += self._in_flight
                self._in_flight, self._alerts_in_flight, self._is_advancing = [], False, False
            for callback in durable:
                callback()
        except Exception as error:
            self._fail(error)

    def _announce_alerts(self) -> None:
        self.new_alerts.set()
        self.new_alerts = asyncio.Event()
