"""Answers for the daemon itself, passes calls to the API, and the rest to the console with word of who is asking."""

import asyncio
import contextlib
import importlib.resources

import h11
import msgspec

from quotad.console.link import VISITOR_HEADER, Visitor
from quotad.monitoring.activity import Activity
from quotad.monitoring.metrics import CONTENT_TYPE, exposition
from quotad.monitoring.watched import Watched
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.connect.api import PREFIX, Api
from quotad.rpc.connect.errors import JSON_TYPE
from quotad.rpc.http1.messages import Request, Responder, Response, header, text_response
from quotad.v1.token_pb2 import ROLE_ADMIN, ROLE_VIEWER

CONSOLE_TIMEOUT_S = 90
READ_BYTES = 64 << 10
MAX_CONSOLE_REQUESTS = 64  # Fewer than the port's connections, so that a slow console leaves room for health checks.
_PASSED_BACK = (b"content-type", b"content-security-policy", b"referrer-policy")
_CHALLENGE = header(b"WWW-Authenticate", b"Bearer")
_ONLY_CALLS = "only a call takes a body: POST to a path such as /quotad.v1.QuotaService/Reserve"


class Routes:
    def __init__(self, watched: Watched, api: Api) -> None:
        self._watched, self._api = watched, api
        self._authenticator = TokenAuthenticator(watched.ledger.state)
        self._activity = Activity()
        self._console_requests = 0

    def close(self) -> None:
        self._activity.close()

    def screen(self, request: Request, size: int) -> Response | None:
        return self._api.screen(request, size) if request.target.startswith(PREFIX) else text_response(413, _ONLY_CALLS)

    def answer(self, request: Request, responder: Responder) -> None:
        if request.target.startswith(PREFIX):
            return self._api.answer(request, responder)
        path = request.target.partition(b"?")[0]
        if request.method not in (b"GET", b"HEAD"):
            responder.respond(text_response(405, _ONLY_CALLS, header(b"Allow", b"GET, HEAD")))
        elif path == b"/healthz":
            responder.respond(text_response(200, "ok"))
        elif path == b"/readyz":
            responder.respond(self._readiness())
        elif path == b"/openapi.json":
            described = importlib.resources.files("quotad.v1").joinpath("openapi.json").read_bytes()
            responder.respond(Response(200, described, JSON_TYPE))
        elif path in (b"/metrics", b"/api/activity"):
            responder.respond_later(self._synced_figures(path, request.authorization))
        else:
            responder.respond_later(self._from_console(request.target, request.authorization))

    async def _synced_figures(self, path: bytes, authorization: bytes) -> Response:
        response = self._refusal(authorization) or self._figures(path)
        await self._watched.synced()
        return response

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
            return Response(200, exposition(self._watched), header(b"Content-Type", CONTENT_TYPE.encode()))
        return Response(200, msgspec.json.encode(self._activity.summary()), JSON_TYPE)

    async def _from_console(self, target: bytes, authorization: bytes) -> Response:
        if not self._watched.has_console:
            return text_response(404, "a daemon with no history has no console: try /healthz or /openapi.json")
        if self._console_requests >= MAX_CONSOLE_REQUESTS:
            return text_response(503, "the console is busy. Try again shortly")
        self._console_requests += 1
        try:
            async with asyncio.timeout(CONSOLE_TIMEOUT_S):
                return await self._ask_console(target, self._visitor(authorization))
        except (OSError, h11.ProtocolError):
            return text_response(503, "the console is starting, or see the daemon's log", header(b"Refresh", b"1"))
        finally:
            self._console_requests -= 1

    async def _ask_console(self, target: bytes, visitor: Visitor) -> Response:
        """The request is made afresh, so none of the caller's headers reaches the console."""
        reader, writer = await asyncio.open_unix_connection(self._watched.directory.console_socket)
        with contextlib.closing(writer):
            connection = h11.Connection(h11.CLIENT)
            headers = [("Host", "console"), (VISITOR_HEADER, visitor.to_header())]
            writer.write(connection.send(h11.Request(method=b"GET", target=target, headers=headers)))
            head, body = await _next_event(connection, reader), bytearray()
            while isinstance(event := await _next_event(connection, reader), h11.Data):
                body += event.data
        assert isinstance(head, h11.Response)
        kept = b"".join(header(name, value) for name, value in head.headers if name in _PASSED_BACK)
        return Response(head.status_code, bytes(body), kept + _CHALLENGE * (head.status_code == 401))


async def _next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(READ_BYTES))
    return event
