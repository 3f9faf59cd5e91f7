"""QuotaService at a sidecar. Its gate forwards operations, and this forwards the reads that need the authority."""

from functools import partial

from google.protobuf.message import DecodeError

from quotad.deferred import Deferred
from quotad.link.v1 import link_pb2
from quotad.rpc.auth import Bearer
from quotad.rpc.handler import Handler, Outcome
from quotad.rpc.link_service import QUOTA, refusal_outcome
from quotad.rpc.quota_service import DeferredHandler, quota_handlers
from quotad.rpc.turns import Turns
from quotad.sidecar.forwarding import UNREACHABLE
from quotad.sidecar.node import Sidecar
from quotad.v1.quota_pb2 import QuoteRequest
from quotad.v1.token_pb2 import Role


def sidecar_handlers(sidecar: Sidecar, turns: Turns | None = None) -> dict[str, Handler]:
    handlers = quota_handlers(sidecar.ledger, turns)
    local_quote = handlers[QUOTA + "Quote"]

    def forward(method: str, bearer: Bearer, request: bytes) -> Deferred[Outcome]:
        if sidecar.gate.cut_off:
            return Deferred(refusal_outcome(*UNREACHABLE))
        answer = sidecar.outbox.add_read(link_pb2.Call(token=bearer.token.name, method=method, request=request))
        sidecar.on_work()
        return answer.map(_outcome)

    def quote(bearer: Bearer, request: bytes) -> Deferred[Outcome]:
        return local_quote.answer(bearer, request) if _is_list_price(request) else forward("Quote", bearer, request)

    # Whoever decides the call checks the role.
    handlers[QUOTA + "GetBalance"] = DeferredHandler(partial(forward, "GetBalance"), Role.values())
    handlers[QUOTA + "ResolveKey"] = DeferredHandler(partial(forward, "ResolveKey"), Role.values())
    handlers[QUOTA + "Quote"] = DeferredHandler(quote, Role.values())
    return handlers


def _is_list_price(encoded: bytes) -> bool:
    try:
        request = QuoteRequest.FromString(encoded)
    except DecodeError:
        return True  # The local handler says what is wrong with it.
    return not (request.account or request.price_version)


def _outcome(sent: link_pb2.Outcome) -> Outcome:
    return refusal_outcome(*UNREACHABLE) if sent.code < 0 else Outcome(sent.code, sent.message, sent.body)
