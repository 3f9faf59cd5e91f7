"""What `quotad resend` does with a spool. Unlike a client's own sweep, it also sends what was refused."""

import asyncio
import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from google.protobuf import json_format

from quotad.client.courier import SWEPT_AT_ONCE, Courier
from quotad.client.endpoints import Endpoints
from quotad.client.errors import Refusal
from quotad.client.parcels import Parcel, log, new_entry
from quotad.client.sender import Sender
from quotad.client.spool import Spool, entries_in, read_entry
from quotad.v1.quota_pb2 import Operation

# The ledger can no longer tell whether these were booked.
DOUBTFUL = ("CHARGE_TOO_OLD", "RESERVATION_TOO_OLD", "ALREADY_SETTLED")


class Row(NamedTuple):
    name: str
    first_sent: str = ""
    call: str = ""
    account: str = ""
    id: str = ""
    state: str = "unreadable"
    detail: str = ""

    @property
    def is_left(self) -> bool:
        return self.state not in ("booked", "discarded")


class Backlog:
    def __init__(self, spool: Spool, names: Collection[str] = ()) -> None:
        """With `names`, only those entries."""
        self.spool = spool
        self._parcels: dict[str, Parcel] = {}
        self._unreadable: list[Row] = []
        paths = {path.stem: path for path in entries_in(spool.pending) + entries_in(spool.refused)}
        if missing := set(names) - paths.keys():
            raise ValueError(f"{spool.pending} has no entry {min(missing)}")
        for name in sorted(set(names) or paths):
            try:
                self._parcels[name] = Parcel(spool, read_entry(paths[name]), name)
            except FileNotFoundError:
                pass  # A client has just delivered it.
            except (OSError, ValueError) as error:
                self._unreadable.append(Row(name, detail=str(error)))

    def list_all(self) -> list[Row]:
        return [*map(_row, self._parcels.values()), *self._unreadable]

    def discard(self) -> list[Row]:
        rows = self.list_all()
        for row in rows:
            self.spool.remove(row.name)
        return [row._replace(state="discarded") for row in rows]

    async def deliver(self, endpoints: Endpoints, files: Iterable[Path], force: bool) -> list[Row]:
        operations = [operation for file in files for operation in _read_operations(file)]
        if not (operations or self._parcels):
            return self._unreadable
        log.disabled = True  # The rows say it all.
        sender = Sender(endpoints, self.spool)
        try:
            courier = sender.courier
            courier.ledger_id = (await sender.call("get_ledger", b"")).ledger_id
            for operation in operations:
                name = "logged-" + hashlib.sha256(operation.SerializeToString(deterministic=True)).hexdigest()[:16]
                if name not in self._parcels:
                    entry = new_entry(operation, b"", courier.ledger_id, endpoints.token_digest)
                    self.spool.write(name, entry)
                    self._parcels[name] = Parcel(self.spool, entry, name)
            turns = asyncio.Semaphore(SWEPT_AT_ONCE)

            async def send(parcel: Parcel) -> Row:
                async with turns:
                    return await self._send(courier, endpoints, parcel, force)

            return [*await asyncio.gather(*map(send, self._parcels.values())), *self._unreadable]
        finally:
            await sender.close()
            log.disabled = False

    async def _send(self, courier: Courier, endpoints: Endpoints, parcel: Parcel, force: bool) -> Row:
        entry = parcel.entry
        if not courier.is_for_this_ledger(entry):
            if entry.ledger_id:
                return _row(parcel)._replace(state="elsewhere", detail=f"it is for ledger {entry.ledger_id}")
            if not force:
                return _row(parcel)._replace(state="doubtful", detail="it names no ledger, and had another token")
        entry.ledger_id, entry.token_digest = courier.ledger_id, endpoints.token_digest
        row = await _outcome(courier, parcel, endpoints.timeout_s)
        if force and row.state == "doubtful":
            if parcel.verb == "commit" and not parcel.become_charge():
                return row._replace(detail="its account is not known, so book it with a Charge of your own")
            # Dated anew and saved first, so that a second run cannot book it again.
            entry.operation.first_attempt_time.GetCurrentTime()
            entry.ClearField("refusal")
            self.spool.write(parcel.name, entry)
            row = await _outcome(courier, parcel, endpoints.timeout_s)
        return row


async def _outcome(courier: Courier, parcel: Parcel, timeout_s: float) -> Row:
    try:
        receipt = await asyncio.wait_for(courier.deliver(parcel), timeout_s)
    except TimeoutError:
        return _row(parcel)._replace(state="waiting", detail="the daemon did not answer")
    except Refusal as refusal:
        if refusal.metadata.get("outcome") != "committed":
            return _row(parcel)
        return _row(parcel)._replace(state="booked", detail=str(refusal))
    detail = f"{receipt.charged_quota:,} points, receipt {receipt.receipt_id}" if receipt.receipt_id else "earlier"
    return _row(parcel)._replace(state="booked", detail=detail)


def _row(parcel: Parcel) -> Row:
    entry, operation = parcel.entry, parcel.entry.operation
    dated = operation.HasField("first_attempt_time")
    refused = "doubtful" if entry.refusal.reason in DOUBTFUL else "refused"
    return Row(
        parcel.name,
        f"{operation.first_attempt_time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}" if dated else "",
        parcel.verb,
        operation.charge.account or entry.reserve.account,
        operation.charge.request_id or operation.commit.reservation_id,
        refused if entry.HasField("refusal") else "waiting",
        entry.refusal.message,
    )


def _read_operations(file: Path) -> list[Operation]:
    operations = []
    for number, line in enumerate(file.read_text("utf-8-sig").split("\n"), 1):
        if line.strip():
            try:
                operation = json_format.Parse(line, Operation())
            except json_format.ParseError as error:
                raise ValueError(f"{file}, line {number}: {str(error).splitlines()[0]}") from None
            if operation.WhichOneof("request") not in ("commit", "charge"):
                raise ValueError(f"{file}, line {number}: it holds no Commit or Charge")
            operations.append(operation)
    return operations
