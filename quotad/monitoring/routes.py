"""Answers for the daemon itself, and passes the rest to the console with word of who is asking."""

import asyncio
import contextlib

import h11
import msgspec

from quotad.console.link import VISITOR_HEADER, Visitor
from quotad.monitoring.activity import Activity
from quotad.monitoring.http_server import Response, next_event, text_response
from quotad.monitoring.metrics import CONTENT_TYPE, exposition
from quotad.monitoring.watched import Watched
from quotad.rpc.auth import TokenAuthenticator
from quotad.v1.token_pb2 import ROLE_ADMIN, ROLE_VIEWER

CONSOLE_TIMEOUT_S = 90
MAX_CONSOLE_REQUESTS = 64  # Fewer than the port's connections, so that a slow console leaves room for health checks.
_PASSED_BACK = (b"content-type", b"content-security-policy", b"referrer-policy")
_CHALLENGE = (b"WWW-Authenticate", b"Bearer")


class Routes:
    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._authenticator = TokenAuthenticator(watched.ledger.state)
        self._activity = Activity()
        self._console_requests = 0

    def close(self) -> None:
        self._activity.close()

    async def answer(self, request: h11.Request) -> Response:
        path = request.target.partition(b"?")[0]
        if path == b"/healthz":
            return text_response(200, "ok")
        if path == b"/readyz":
            return self._readiness()
        sent = [value for name, value in request.headers if name == b"authorization"]
        authorization = sent[0] if len(sent) == 1 else b""
        if path in (b"/metrics", b"/api/activity"):
            response = self._refusal(authorization) or self._figures(path)
            await self._watched.synced()
            return response
        return await self._from_console(request.target, authorization)

    def _readiness(self) -> Response:
        if self._watched.unready:
            return text_response(503, self._watched.unready)
        # Commits are money that has been spent already, and must still be routed here.
        overload = self._watched.ledger.overload
        return text_response(200, f"ready for Commits and Releases only: {overload.decode()}" if overload else "ready")

    def _visitor(self, authorization: bytes) -> Visitor:
        bearer, book = self._authenticator.bearer_of(authorization), self._watched.ledger.state.book
        version = book.version if book else 0
        if bearer is None or bearer.token.role not in (ROLE_VIEWER, ROLE_ADMIN):
            return Visitor(version, has_other_role=bearer is not None)
        return Visitor(version, bearer.token.name, bearer.token.account, authorization.decode("latin-1"))

    def _refusal(self, authorization: bytes) -> Response | None:
        visitor = self._visitor(authorization)
        if visitor.scope or visitor.has_other_role:
            return text_response(403, "these figures need a viewer or admin token that is not confined to a subtree")
        if not visitor.name:
            return text_response(401, "send `Authorization: Bearer TOKEN`, with a viewer or admin token", _CHALLENGE)
        return None

    def _figures(self, path: bytes) -> Response:
        if path == b"/metrics":
            return Response(200, exposition(self._watched), ((b"Content-Type", CONTENT_TYPE.encode()),))
        return Response(200, msgspec.json.encode(self._activity.summary()), ((b"Content-Type", b"application/json"),))

    async def _from_console(self, target: bytes, authorization: bytes) -> Response:
        if not self._watched.has_console:
            return text_response(404, "a daemon with no history has no console: only /healthz, /readyz and /metrics")
        if self._console_requests >= MAX_CONSOLE_REQUESTS:
            return text_response(503, "the console is busy. Try again shortly")
        self._console_requests += 1
        try:
            async with asyncio.timeout(CONSOLE_TIMEOUT_S):
                return await self._ask_console(target, self._visitor(authorization))
        except (OSError, h11.ProtocolError):
            return text_response(503, "the console is starting, or see the daemon's log", (b"Refresh", b"1"))
        finally:
            self._console_requests -= 1

    async def _ask_console(self, target: bytes, visitor: Visitor) -> Response:
        """The request is made afresh, so none of the caller's headers reaches the console."""
        reader, writer = await asyncio.open_unix_connection(self._watched.directory.console_socket)
        with contextlib.closing(writer):
            connection = h11.Connection(h11.CLIENT)
            headers = [("Host", "console"), (VISITOR_HEADER, visitor.to_header())]
            writer.write(connection.send(h11.Request(method=b"GET", target=target, headers=headers)))
            head, body = await next_event(connection, reader), bytearray()
            while isinstance(event := await next_event(connection, reader), h11.Data):
                body += event.data
        assert isinstance(head, h11.Response)
        kept = [(name, value) for name, value in head.headers if name in _PASSED_BACK]
        return Response(head.status_code, bytes(body), (*kept, *[_CHALLENGE] * (head.status_code == 401)))
