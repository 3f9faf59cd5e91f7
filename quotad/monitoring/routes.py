"""Answers for the daemon itself, and passes calls to the API and the rest to the console."""

import importlib.resources
from functools import cache

import msgspec

from quotad.monitoring.activity import Activity
from quotad.monitoring.console_routes import UPLOAD, ConsoleRoutes
from quotad.monitoring.metrics import CONTENT_TYPE, exposition
from quotad.monitoring.watched import Watched
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.connect.api import PREFIX, Api
from quotad.rpc.connect.errors import JSON_TYPE
from quotad.rpc.http1.messages import Request, Responder, Response, header, text_response
from quotad.v1.token_pb2 import ROLE_ADMIN, ROLE_VIEWER

_CHALLENGE = header(b"WWW-Authenticate", b"Bearer")
_ONLY_CALLS = "only a call takes a body: POST to a path such as /quotad.v1.QuotaService/Reserve"


class Routes:
    def __init__(self, watched: Watched, api: Api, public_pricing: bool) -> None:
        self._watched, self._api = watched, api
        self._authenticator = TokenAuthenticator(watched.ledger.state)
        self._activity = Activity()
        self._console = ConsoleRoutes(watched, api, public_pricing)

    def close(self) -> None:
        self._activity.close()

    def screen(self, request: Request, size: int) -> Response | None:
        if request.target.startswith(PREFIX):
            return self._api.screen(request, size)
        return self._console.screen(request, size) if request.path == UPLOAD else text_response(413, _ONLY_CALLS)

    def answer(self, request: Request, responder: Responder) -> None:
        if request.target.startswith(PREFIX):
            return self._api.answer(request, responder)
        path = request.path
        if request.method not in (b"GET", b"HEAD") and path != UPLOAD:
            responder.respond(text_response(405, _ONLY_CALLS, header(b"Allow", b"GET, HEAD")))
        elif path == b"/healthz":
            responder.respond(text_response(200, "ok"))
        elif path == b"/readyz":
            responder.respond(self._readiness())
        elif path == b"/openapi.json":
            responder.respond(_openapi())
        elif path in (b"/metrics", b"/api/activity"):
            responder.respond_later(self._synced_figures(path, request.authorization))
        else:
            responder.respond_later(self._console.answer(request))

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

    def _refusal(self, authorization: bytes) -> Response | None:
        bearer = self._authenticator.bearer_of(authorization)
        if bearer is None:
            return text_response(401, "send `Authorization: Bearer TOKEN`, with a viewer or admin token", _CHALLENGE)
        if bearer.token.account or bearer.token.role not in (ROLE_VIEWER, ROLE_ADMIN):
            return text_response(403, "these figures need a viewer or admin token that is not confined to a subtree")
        return None

    def _figures(self, path: bytes) -> Response:
        if path == b"/metrics":
            return Response(200, exposition(self._watched), header(b"Content-Type", CONTENT_TYPE.encode()))
        return Response(200, msgspec.json.encode(self._activity.summary()), JSON_TYPE)


@cache
def _openapi() -> Response:
    return Response(200, importlib.resources.files("quotad.v1").joinpath("openapi.json").read_bytes(), JSON_TYPE)
