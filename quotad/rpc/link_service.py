"""LinkService's handlers, which the authority serves on its gateway port."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from google.protobuf.message import Message

from quotad.admin.actor import TOKEN_KEY_PREFIX
from quotad.clock import now_ms
from quotad.deferred import Deferred, gathered
from quotad.link.v1 import link_pb2
from quotad.refusals import Refused
from quotad.rpc.auth import Bearer
from quotad.rpc.decoding import decoded
from quotad.rpc.handler import Handler, Outcome
from quotad.rpc.quota_service import DeferredHandler, success
from quotad.rpc.statuses import status_of
from quotad.sidecar.authority import Authority
from quotad.v1.token_pb2 import ROLE_NODE

LINK = "/quotad.link.v1.LinkService/"
QUOTA = "/quotad.v1.QuotaService/"
MOST_CALLS = 8192


def link_handlers(authority: Authority, quota_handlers: Mapping[str, Handler]) -> dict[str, Handler]:
    def sync(request: link_pb2.SyncRequest) -> Deferred[Message]:
        return Deferred(authority.sync(request, now_ms()))

    def watch(request: link_pb2.WatchRequest) -> Deferred[Message]:
        return authority.watch(request.node, now_ms()).map(lambda _: link_pb2.WatchResponse())

    def forward(request: link_pb2.ForwardRequest) -> Deferred[Message]:
        if len(request.calls) > MOST_CALLS:
            raise Refused("INVALID_FIELD", f"there are {len(request.calls)} calls, and {MOST_CALLS} at most")
        if 0 < request.deadline_ms < now_ms():
            raise Refused("OVERLOADED", "the calls arrived after the node had stopped waiting for them")
        return gathered([run(call) for call in request.calls]).map(_forward_response)

    def run(call: link_pb2.Call) -> Deferred[Outcome]:
        state, handler = authority.ledger.state, quota_handlers.get(QUOTA + call.method)
        setting = state.settings.get(TOKEN_KEY_PREFIX + call.token)
        if setting is None or setting.token.token.revoked:
            return Deferred(refusal_outcome("INVALID_TOKEN", "the bearer token is not valid"))
        if handler is None:
            return Deferred(refusal_outcome("INVALID_FIELD", f'QuotaService has no method "{call.method}"'))
        token = setting.token.token
        return handler.answer(Bearer(token, state.account(token.account)), call.request)

    return {
        LINK + "Sync": DeferredHandler(partial(_serve, link_pb2.SyncRequest, sync), [ROLE_NODE]),
        LINK + "Watch": DeferredHandler(partial(_serve, link_pb2.WatchRequest, watch), [ROLE_NODE]),
        LINK + "Forward": DeferredHandler(partial(_serve, link_pb2.ForwardRequest, forward), [ROLE_NODE]),
    }


def refusal_outcome(reason: str, message: str) -> Outcome:
    return Outcome(*status_of(Refused(reason, message)))


def _serve(
    takes: type[Message], method: Callable[[Any], Deferred[Message]], bearer: Bearer, encoded: bytes
) -> Deferred[Outcome]:
    return method(decoded(takes, encoded)).map(lambda response: success(response.SerializeToString()))


def _forward_response(outcomes: Sequence[Outcome]) -> Message:
    return link_pb2.ForwardResponse(outcomes=[link_pb2.Outcome(**outcome._asdict()) for outcome in outcomes])
