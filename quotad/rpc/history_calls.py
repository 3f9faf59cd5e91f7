"""AdminService's reports, which the history child answers, and Reprice."""

import asyncio
from dataclasses import dataclass

from google.protobuf.message import Message

from quotad.history.link import HistoryLink
from quotad.ledger.admin import repricing
from quotad.ledger.admin.session import Session, invalid
from quotad.refusals import Refused
from quotad.rpc.admin_calls import resume
from quotad.v1 import history_pb2

MAX_QUERY_BYTES = 1 << 16


@dataclass(frozen=True)
class HistoryCalls:
    link: HistoryLink | None

    async def ask(self, session: Session, request: Message) -> Message:
        if request.ByteSize() > MAX_QUERY_BYTES:
            raise invalid(f"the query is larger than {MAX_QUERY_BYTES} bytes")
        query = request.DESCRIPTOR.name
        scope = session.scope.name.decode() if session.scope else ""
        answer = await self._link().ask(query, request.SerializeToString(), scope)
        session.check_token()
        response: Message = getattr(history_pb2, query.removesuffix("Request") + "Response").FromString(answer)
        return response

    def rebuild(
        self, session: Session, request: history_pb2.RebuildHistoryRequest
    ) -> history_pb2.RebuildHistoryResponse:
        self._link().rebuild()
        return history_pb2.RebuildHistoryResponse()

    def _link(self) -> HistoryLink:
        if self.link is None:
            raise Refused("HISTORY_OFF", "this daemon keeps no history. Start it without `--history off`")
        return self.link


async def reprice(session: Session, request: history_pb2.RepriceRequest) -> history_pb2.RepriceResponse:
    book = repricing.checked_book(session, request)
    response = history_pb2.RepriceResponse()
    for receipt_id in request.receipt_ids:
        response.repricings.append(repricing.reprice_one(resume(session), request, book, receipt_id))
        await asyncio.sleep(0)  # Billing has its turn between any two.
    return response
