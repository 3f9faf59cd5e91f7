"""AdminService's reports, which the history child answers, and Reprice."""

import asyncio
from dataclasses import dataclass

from google.protobuf.message import Message

from quotad.admin import recosting, repricing
from quotad.admin.actor import Actor
from quotad.history.link import HistoryLink
from quotad.refusals import Refused, invalid
from quotad.rpc.admin_calls import resume
from quotad.v1 import history_pb2

MAX_QUERY_BYTES = 1 << 16


@dataclass(frozen=True)
class HistoryCalls:
    link: HistoryLink | None

    async def ask(self, actor: Actor, request: Message) -> Message:
        if request.ByteSize() > MAX_QUERY_BYTES:
            raise invalid(f"the query is larger than {MAX_QUERY_BYTES} bytes")
        query = request.DESCRIPTOR.name
        scope = actor.scope.name.decode() if actor.scope else ""
        answer = await self._link().ask(query, request.SerializeToString(), scope)
        actor.check_token()
        response: Message = getattr(history_pb2, query.removesuffix("Request") + "Response").FromString(answer)
        return response

    async def recost(self, actor: Actor, request: history_pb2.RecostRequest) -> Message:
        """History checks the period as it previews, and follows the record as it does any other."""
        recosting.check(actor, request.recosting)
        preview = await self.ask(actor, request)
        if request.apply:
            recosting.record(resume(actor), request.recosting)
        return preview

    def rebuild(self, actor: Actor, request: history_pb2.RebuildHistoryRequest) -> history_pb2.RebuildHistoryResponse:
        self._link().rebuild()
        return history_pb2.RebuildHistoryResponse()

    def _link(self) -> HistoryLink:
        if self.link is None:
            raise Refused("HISTORY_OFF", "this daemon keeps no history. Start it without `--history off`")
        return self.link


async def reprice(actor: Actor, request: history_pb2.RepriceRequest) -> history_pb2.RepriceResponse:
    book = repricing.checked_book(actor, request)
    response = history_pb2.RepriceResponse()
    for receipt_id in request.receipt_ids:
        response.repricings.append(repricing.reprice_one(resume(actor), request, book, receipt_id))
        await asyncio.sleep(0)  # Billing has its turn between any two.
    return response
