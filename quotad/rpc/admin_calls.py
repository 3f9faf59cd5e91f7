"""What is done around every call of AdminService: check the token and its role, run the command, wait for the disk."""

import contextlib
import inspect
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from quotad.admin.actor import Actor
from quotad.admin.tokens import role_name
from quotad.clock import now_ms
from quotad.ledger.commands import upkeep
from quotad.ledger.ledger import Ledger
from quotad.refusals import Refused
from quotad.rpc.auth import Door, TokenAuthenticator
from quotad.rpc.faults import FATAL, refusal_for
from quotad.rpc.pacing import Pace
from quotad.store.group_commit import GroupCommit
from quotad.v1.token_pb2 import ROLE_VIEWER, Token

Write = Callable[[bytes], Awaitable[bool]]
"""Sends one response of a stream. False means that the reader has left."""


@dataclass(frozen=True)
class Method:
    command: Callable[..., Any]
    """Takes an Actor and the request. One that yields to the loop must `resume` before it uses the ledger again."""
    roles: Set[int]
    confinable: bool = False
    """Whether the command keeps to the actor's subtree, so that a confined token may call it."""


class Route(NamedTuple):
    rpc: MethodDescriptor
    method: Method

    @property
    def only_reads(self) -> bool:
        return ROLE_VIEWER in self.method.roles or self.rpc.name.startswith(("Get", "List"))

    def refusal_of(self, token: Token) -> Refused | None:
        if token.role not in self.method.roles:
            return Refused("ROLE_NOT_ALLOWED", f'the role "{role_name(token.role)}" may not call {self.rpc.name}')
        if token.account and not self.method.confinable:
            return Refused("TOKEN_CONFINED", f'a token confined to "{token.account}" may not call {self.rpc.name}')
        return None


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
    routes: Sequence[Route]
    paces: defaultdict[str, Pace] = field(default_factory=lambda: defaultdict(Pace))

    async def serve(
        self, route: Route, authorization: bytes, read: Callable[[], Awaitable[bytes]], write: Write
    ) -> bytes | None:
        """The response, or None after a stream. Holds it, and a Refused too, until what it saw is on disk."""
        try:
            actor = self._admit(route, authorization)
            # Only now is the request read, so a caller who may not make the call cannot have it buffered.
            response = await self._run(route, actor, await read(), write)
        except Refused:
            await self.commits.synced()
            raise
        await self.commits.synced()
        return response

    def identify(self, authorization: bytes) -> Actor:
        if self.door:
            self.door.check_open()
        if self.authenticator is None:
            return Actor(self.ledger, "local admin")
        bearer = self.authenticator.bearer_of(authorization)
        if bearer is None:
            raise Refused("INVALID_TOKEN", "the call needs one header `authorization: Bearer TOKEN`, with a live token")
        return Actor(self.ledger, f"token:{bearer.token.name}", bearer.token)

    def _admit(self, route: Route, authorization: bytes) -> Actor:
        actor = self.identify(authorization)
        if actor.token and (refusal := route.refusal_of(actor.token)):
            raise refusal
        return actor

    async def _run(self, route: Route, actor: Actor, request: bytes, write: Write) -> bytes | None:
        try:
            async with self.paces[actor.name].turn() if actor.token else contextlib.nullcontext():
                if self.door:
                    self.door.check_open()
                outcome = route.method.command(resume(actor), GetMessageClass(route.rpc.input_type).FromString(request))
            if inspect.isasyncgen(outcome):
                await _write_all(actor, outcome, write)
                return None
            response: bytes = (await outcome if inspect.isawaitable(outcome) else outcome).SerializeToString()
            return response
        except FATAL as error:
            self.fail(error)
            raise
        except Exception as error:
            raise refusal_for(error) from None


async def _write_all(actor: Actor, responses: Any, write: Write) -> None:
    async with contextlib.aclosing(responses):
        async for response in responses:
            actor.check_token()
            if not await write(response.SerializeToString()):
                return
