"""The console's routes. Only the daemon can reach its socket, and says who each visitor is."""

import contextlib
import os
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import resources
from pathlib import PurePath

import grpc
import msgspec
from aiohttp import web

from quotad.console import accounts, log, overview
from quotad.console.link import VISITOR_HEADER, ConsoleSettings, Visitor
from quotad.console.pricing import Pricing
from quotad.console.visit import Json, Visit
from quotad.refusals import Refused
from quotad.v1.admin_pb2_grpc import AdminServiceStub

Page = Callable[[Visit], Awaitable[Json]]

MAX_LINE_BYTES = 32 << 10
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Referrer-Policy": "no-referrer",
}
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HTTP_STATUSES = {
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.UNAVAILABLE: 503,
    grpc.StatusCode.DEADLINE_EXCEEDED: 504,
}
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


async def start_console(running: contextlib.AsyncExitStack, settings: ConsoleSettings) -> None:
    async def connect(target: str) -> AdminServiceStub:
        return AdminServiceStub(await running.enter_async_context(grpc.aio.insecure_channel(target, _CHANNEL_OPTIONS)))

    viewer, pricing = await connect(settings.viewer_target), Pricing(await connect(settings.admin_target))
    pages: dict[str, tuple[Page, bool]] = {
        "session": (partial(_session, settings.public_pricing), True),
        "models": (pricing.models, settings.public_pricing),
        "quote": (pricing.quote, settings.public_pricing),
        "log": (log.page, False),
        "receipt": (log.receipt, False),
        "accounts": (accounts.listing, False),
        "account": (accounts.standing, False),
        "spending": (overview.spending, False),
        "nodes": (overview.nodes, False),
    }
    app = web.Application()
    for name, (page, is_public) in pages.items():
        app.router.add_get(f"/api/{name}", partial(_answer, page, is_public, viewer))
    for file in resources.files(__package__).joinpath("static").iterdir():
        if content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            app.router.add_get(path, partial(_static, file.read_bytes(), content_type))
    runner = web.AppRunner(app, access_log=None, max_line_size=MAX_LINE_BYTES, handler_cancellation=True)
    await runner.setup()
    running.push_async_callback(runner.cleanup)
    await web.UnixSite(runner, os.fsdecode(settings.socket)).start()


async def _static(content: bytes, content_type: str, request: web.Request) -> web.Response:
    return web.Response(body=content, content_type=content_type, charset="utf-8", headers=_HEADERS)


async def _answer(page: Page, is_public: bool, viewer: AdminServiceStub, request: web.Request) -> web.Response:
    visitor = Visitor.from_header(request.headers[VISITOR_HEADER])
    if not (visitor.name or is_public):
        return _json(403 if visitor.has_other_role else 401, {"error": "the console needs a viewer or admin token"})
    try:
        return _json(200, await page(Visit(visitor, request.query, viewer)))
    except Refused as refused:
        return _json(400, {"error": str(refused)})
    except grpc.aio.AioRpcError as error:
        return _json(_HTTP_STATUSES.get(error.code(), 400), {"error": error.details()})


async def _session(public_pricing: bool, visit: Visit) -> Json:
    visitor = visit.visitor
    return {
        "name": visitor.name,
        "scope": visitor.scope,
        "other_role": visitor.has_other_role,
        "public": public_pricing,
    }


def _json(status: int, content: Json) -> web.Response:
    body = msgspec.json.encode(content)
    return web.Response(status=status, body=body, content_type="application/json", headers=_HEADERS)
