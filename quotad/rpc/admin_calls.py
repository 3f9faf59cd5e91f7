"""What is done around every call of AdminService: check the token and its role, run the command, wait for the disk."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from quotad.admin.actor import Actor
from quotad.admin.tokens import role_name
from quotad.clock import now_ms
from quotad.ledger.commands import upkeep
from quotad.ledger.ledger import Ledger
from quotad.refusals import Refused
from quotad.rpc.auth import Door, TokenAuthenticator
from quotad.rpc.listeners.grpcio_listener import (
    STATUS_BY_NUMBER,
    Context,
    authorization_of,
    requests_of,
    streaming_method,
    unary_method,
)
from quotad.rpc.listeners.standard_methods import only_message
from quotad.rpc.listeners.status import CallFailed
from quotad.rpc.statuses import status_of
from quotad.store.errors import Archived
from quotad.store.group_commit import GroupCommit


@dataclass(frozen=True)
class Method:
    command: Callable[..., Any]
    """Takes an Actor and the request. One that yields to the loop must `resume` before it uses the ledger again."""
    roles: Set[int]
    confinable: bool = False
    """Whether the command keeps to the actor's subtree, so that a confined token may call it."""


def resume(actor: Actor) -> Actor:
    """Gives the ledger this call's time and subtree, unless its token has been revoked meanwhile."""
    actor.check_token()
    upkeep.advance(actor.ledger, now_ms(), actor.scope)
    return actor


@dataclass(frozen=True)
class AdminCalls:
    ledger: Ledger
    commits: GroupCommit
    fail: Callable[[BaseException], None]
    authenticator: TokenAuthenticator | None
    door: Door | None

    def handler(self, service: ServiceDescriptor, methods: Mapping[str, Method]) -> grpc.GenericRpcHandler:
        handlers = {}
        for name, method in methods.items():
            rpc = service.methods_by_name[name]
            wrap = streaming_method if rpc.server_streaming else unary_method
            handlers[name] = wrap(partial(self._serve, rpc, method))
        return grpc.method_handlers_generic_handler(service.full_name, handlers)

    async def _serve(self, rpc: MethodDescriptor, method: Method, context: Context) -> bytes | None:
        """Holds the answer, a refusal too, until what it saw is on disk."""
        try:
            actor = self._admit(rpc.name, method, context)
            # Only now is the request read, so a caller who may not make the call cannot have it buffered.
            request = await only_message(requests_of(context))
            with self._failing():
                outcome = method.command(resume(actor), GetMessageClass(rpc.input_type).FromString(request))
                if inspect.isasyncgen(outcome):
                    await _write_all(actor, outcome, context)
                    return None
                response: bytes = (await outcome if inspect.isawaitable(outcome) else outcome).SerializeToString()
        except Refused as refused:
            await self.commits.synced()
            code, message, details = status_of(refused)
            raise CallFailed(STATUS_BY_NUMBER[code], message, details) from None
        await self.commits.synced()
        return response

    def _admit(self, name: str, method: Method, context: Context) -> Actor:
        if self.door:
            self.door.check_open()
        if self.authenticator is None:
            return Actor(self.ledger, "local admin")
        bearer = self.authenticator.bearer_of(authorization_of(context))
        if bearer is None:
            raise Refused("INVALID_TOKEN", "the call needs one header `authorization: Bearer TOKEN`, with a live token")
        token = bearer.token
        if token.role not in method.roles:
            raise Refused("ROLE_NOT_ALLOWED", f'the role "{role_name(token.role)}" may not call {name}')
        if token.account and not method.confinable:
            raise Refused("TOKEN_CONFINED", f'a token confined to "{token.account}" may not call {name}')
        return Actor(self.ledger, f"token:{token.name}", token)

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        """Anything but a refusal is a broken invariant."""
        try:
            yield
        except DecodeError as error:
            raise Refused("MALFORMED_MESSAGE", str(error)) from None
        except Archived as error:
            raise Refused("RECORD_ARCHIVED", str(error)) from None
        except Refused:
            raise
        except Exception as error:
            self.fail(error)
            raise


async def _write_all(actor: Actor, responses: Any, context: Context) -> None:
    async with contextlib.aclosing(responses):
        async for response in responses:
            actor.check_token()
            try:
                await context.write(response.SerializeToString())
            except (grpc.aio.BaseError, asyncio.InvalidStateError):
                return  # The reader has left.
