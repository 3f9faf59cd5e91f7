"""Gets a parcel booked once, or leaves it in the spool. It also delivers what other processes have left there."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from quotad.client.endpoints import Endpoints
from quotad.client.errors import QuotadError, Refusal, Unavailable
from quotad.client.merger import Merger
from quotad.client.parcels import Parcel, log, new_entry
from quotad.client.spool import Spool, entries_in, is_own, read_entry
from quotad.v1.quota_pb2 import CommitResponse, Operation
from quotad.v1.spool_pb2 import SpoolEntry

SWEEP_EVERY_S = 1.0
SWEPT_AT_ONCE = 256
WRITERS = 8


class Courier:
    def __init__(self, endpoints: Endpoints, spool: Spool, merger: Merger) -> None:
        self.ledger_id = ""
        self.parcels: dict[str, Parcel] = {}  # This client's own, until each is booked or refused.
        self.is_sweeping = False
        self._endpoints, self._spool, self._merger = endpoints, spool, merger
        self._passed_over: set[Path] = set()
        self._disk = ThreadPoolExecutor(WRITERS, "quotad-spool")

    def pack(self, operation: Operation, reserve: bytes = b"") -> Parcel:
        parcel = Parcel(self._spool, new_entry(operation, reserve, self.ledger_id, self._endpoints.token_digest))
        self.parcels[parcel.name] = parcel
        return parcel

    def is_for_this_ledger(self, entry: SpoolEntry) -> bool:
        if entry.ledger_id and self.ledger_id:
            return entry.ledger_id == self.ledger_id
        return entry.token_digest == self._endpoints.token_digest

    async def deliver(self, parcel: Parcel, failure: QuotadError | None = None) -> Any:
        """Goes on until the ledger answers. `failure` is that of an attempt that was made already."""
        try:
            receipt = await self._until_answered(parcel, failure)
        except Refusal as refusal:
            if refusal.metadata.get("outcome") == "committed":
                await self._on_disk(parcel.discard)
            elif parcel.entry.token_digest == self._endpoints.token_digest:  # Another token may just see less.
                await self._on_disk(parcel.refuse, refusal)
                parcel.report(refusal)
                refusal.spool_entry = parcel.name
            self.parcels.pop(parcel.name, None)
            raise
        self.parcels.pop(parcel.name, None)
        await self._on_disk(parcel.discard)
        return receipt

    async def save(self, parcel: Parcel) -> None:
        if parcel.needs_saving:
            await self._on_disk(parcel.save)

    async def learn_ledger(self) -> None:
        self.ledger_id = (await self._merger.send("get_ledger", b"", self._endpoints.attempt_s)).ledger_id

    async def sweep_for_ever(self) -> None:
        asked = False
        while True:
            self.is_sweeping = True
            with contextlib.suppress(Unavailable):
                found = await self._on_disk(self._list_others)
                if found or not asked:
                    with contextlib.suppress(Refusal):  # The token's digest still tells which entries are ours.
                        await self.learn_ledger()
                    asked = True
                await asyncio.gather(*map(self._deliver_found, found))
                if len(found) == SWEPT_AT_ONCE:
                    continue
            self.is_sweeping = False
            await asyncio.sleep(SWEEP_EVERY_S)

    def close(self) -> None:
        self._disk.shutdown()

    async def _until_answered(self, parcel: Parcel, failure: QuotadError | None) -> Any:
        failures = itertools.count(1)
        while True:
            if isinstance(failure, Unavailable):
                await self.save(parcel)
                await asyncio.sleep(self._endpoints.pause_s(failure, next(failures), len(self.parcels)))
            elif failure:
                outcome = failure.metadata.get("outcome")
                if outcome == "committed" and failure.reason == "ALREADY_SETTLED":
                    return CommitResponse(marks=["already_committed"])
                # gRPC's own refusal of a large message has no reason, and the parcel is smaller than its first attempt.
                may_fit = not failure.reason and next(failures) == 1
                if not (may_fit or (outcome == "released" and parcel.become_charge())):
                    raise failure
            try:
                return await self._merger.attempt(parcel.verb, parcel.request())
            except QuotadError as error:
                failure = error

    def _list_others(self) -> list[Path]:
        try:
            paths = entries_in(self._spool.pending)
        except OSError:  # Writing an entry will say why.
            return []
        self._passed_over.intersection_update(paths)
        others = (path for path in paths if path.stem not in self.parcels and path not in self._passed_over)
        return list(itertools.islice(others, SWEPT_AT_ONCE))

    async def _deliver_found(self, path: Path) -> None:
        self._passed_over.add(path)
        try:
            entry = await self._on_disk(lambda: read_entry(path) if is_own(path) else None)
            if entry and self.is_for_this_ledger(entry):
                await self.deliver(Parcel(self._spool, entry, path.stem))
        except (FileNotFoundError, Refusal):
            pass
        except (OSError, ValueError) as error:
            log.warning("%s cannot be read, and is left in the spool: %s", path, error)

    async def _on_disk(self, work: Callable[..., Any], *arguments: object) -> Any:
        try:
            running = self._disk.submit(work, *arguments)
        except RuntimeError:  # The interpreter is exiting, and starts no more threads.
            return work(*arguments)
        return await asyncio.wrap_future(running)
