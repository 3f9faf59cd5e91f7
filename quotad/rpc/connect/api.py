"""Routes a POST to the handler that gRPC would call. As there, every answer waits until what it saw is on disk."""

import asyncio
from collections import Counter
from functools import cache, partial
from time import monotonic_ns

from google.protobuf import descriptor_pool
from grpc import StatusCode

from quotad.counters import note_call
from quotad.deferred import Deferred
from quotad.refusals import Refused
from quotad.rpc.admin_calls import AdminCalls, Route
from quotad.rpc.connect.errors import error_response
from quotad.rpc.connect.formats import MAX_BODY_BYTES, Format, envelope, formats_of
from quotad.rpc.faults import refusal_for
from quotad.rpc.handler import Handler, Outcome
from quotad.rpc.http1.messages import Request, Responder, Response, header
from quotad.rpc.listeners import Service
from quotad.rpc.listeners.dispatch import Dispatcher
from quotad.rpc.listeners.open_files import http_connections
from quotad.rpc.listeners.status import CallFailed, too_large, unknown_method
from quotad.rpc.statuses import status_of
from quotad.v1 import admin_pb2
from quotad.v1.token_pb2 import Token

PREFIX = b"/quotad.v1."
QUOTA = PREFIX + b"QuotaService/"
ADMIN_SERVICE = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
ADMIN_CALLS_PER_TOKEN = 64
NOT_ACTIVE = "the daemon is starting or stopping"


class Api:
    """It refuses every call until the daemon has given it something to serve."""

    def __init__(self, with_quota: bool, with_admin_writes: bool) -> None:
        self._with_quota, self._with_admin_writes = with_quota, with_admin_writes
        self._service: Service | None = None
        self._handlers: dict[bytes, Handler] = {}
        self._routes: dict[bytes, Route] = {}
        self._admin_calls: Counter[bytes] = Counter()
        self._most_admin_calls = http_connections() // 2  # Streams must leave connections for billing and health.

    def serve(self, service: Service, admin: AdminCalls | None = None) -> None:
        self._service, self._admin = service, admin
        self._dispatcher = Dispatcher(service.authenticator, service.fail)
        paths = {path.encode(): handler for path, handler in service.handlers.items()}
        self._handlers = {path: handler for path, handler in paths.items() if path.startswith(QUOTA)}
        routes = [route for route in admin.routes if route.rpc.containing_service == ADMIN_SERVICE] if admin else []
        self._routes = {f"/{ADMIN_SERVICE.full_name}/{route.rpc.name}".encode(): route for route in routes}

    def stop_serving(self) -> None:
        self._service = None

    def methods_for(self, token: Token | None) -> list[str]:
        """Those of AdminService that the token may call on this port. Raises Refused until the daemon is serving."""
        if not (self._service and self._admin):
            raise Refused("NOT_ACTIVE", NOT_ACTIVE)
        if self._admin.door:
            self._admin.door.check_open()
        served = (route for route in self._routes.values() if self._with_admin_writes or route.only_reads)
        return [route.rpc.name for route in served if token and not route.refusal_of(token)]

    def screen(self, request: Request, size: int) -> Response | None:
        """Nobody without a token may have a large body buffered."""
        if size > MAX_BODY_BYTES:
            return error_response(_outcome_of(too_large(MAX_BODY_BYTES)), 413)
        outcome = self._dispatcher.refusal_of(request.authorization) if self._service else _not_active()
        return error_response(outcome) if outcome else None

    def answer(self, request: Request, responder: Responder) -> None:
        path = request.path
        if refusal := self._refusal(request, path):
            return responder.respond(refusal)
        formats, asked = _formats_at(path), request.headers.get(b"content-type", b"")
        chosen = formats.get(asked) or formats.get(asked.partition(b";")[0].strip().lower())
        if chosen is None:
            types = b", ".join(formats)
            outcome = _failure(StatusCode.INVALID_ARGUMENT, f"the Content-Type must be one of {types.decode()}")
            responder.respond(error_response(outcome, 415, header(b"Accept-Post", types)))
        elif handler := self._handlers.get(path):
            self._call(handler, chosen, request, responder)
        else:
            responder.respond_later(self._call_admin(self._routes[path], chosen, request, responder))

    def _refusal(self, request: Request, path: bytes) -> Response | None:
        if request.method != b"POST":
            return error_response(
                _failure(StatusCode.UNIMPLEMENTED, "the method must be POST"), 405, b"Allow: POST\r\n"
            )
        if self._service is None:
            return error_response(_not_active())
        if path in self._handlers:
            return None if self._with_quota else _not_served("QuotaService is off on this port, by --no-http-quota")
        if route := self._routes.get(path):
            is_served = self._with_admin_writes or route.only_reads
            return None if is_served else _not_served(f"{route.rpc.name} is served on this port only with --http-admin")
        message = str(unknown_method(path.decode(errors="replace")))
        message += "" if self._routes else ". A sidecar serves only QuotaService"
        return error_response(_failure(StatusCode.UNIMPLEMENTED, message), 404)

    def _call(self, handler: Handler, chosen: Format, request: Request, responder: Responder) -> None:
        assert self._service
        after_sync, authorization = self._service.after_sync, request.authorization
        outcome: Outcome | Deferred[Outcome] | None = self._dispatcher.refusal_of(authorization)
        if outcome is None:
            try:
                message = chosen.read(request)
            except Exception as error:
                outcome = _outcome_of(error)
            else:
                outcome = self._dispatcher.outcome_of(handler, authorization, message)
        send = partial(_send, responder, request.began_ns if handler.timed else 0)
        if isinstance(outcome, Deferred):
            # The outcome may be given in the midst of another call.
            call_soon = asyncio.get_running_loop().call_soon
            outcome.then(lambda given: call_soon(lambda: after_sync(partial(send, _response(chosen, given)))))
        else:
            after_sync(partial(send, _response(chosen, outcome)))

    async def _call_admin(self, route: Route, chosen: Format, request: Request, responder: Responder) -> Response:
        assert self._admin
        in_hand, authorization = self._admin_calls, request.authorization

        async def read() -> bytes:
            if in_hand[authorization] > ADMIN_CALLS_PER_TOKEN or in_hand.total() > self._most_admin_calls:
                raise Refused("OVERLOADED", "too many admin calls and streams are open on this port")
            return chosen.read(request)

        async def write(message: bytes) -> bool:
            await responder.write(envelope(chosen.encode(message)))
            return True

        if chosen.is_stream:
            responder.begin_stream(chosen.type_header)
        in_hand[authorization] += 1
        try:
            outcome = Outcome(0, "", await self._admin.serve(route, authorization, read, write) or b"")
        except (Refused, CallFailed) as error:
            outcome = _outcome_of(error)
        finally:
            in_hand[authorization] -= 1
            if not in_hand[authorization]:
                del in_hand[authorization]
        return _response(chosen, outcome)


@cache
def _formats_at(path: bytes) -> dict[bytes, Format]:
    return formats_of(descriptor_pool.Default().FindMethodByName(path[1:].decode().replace("/", ".")))


def _send(responder: Responder, began_ns: int, response: Response) -> None:
    responder.respond(response)
    if began_ns:
        note_call(monotonic_ns() - began_ns)


def _response(chosen: Format, outcome: Outcome) -> Response:
    try:
        return chosen.response(outcome)
    except ValueError as error:
        return chosen.response(_outcome_of(error))


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, CallFailed):
        return _failure(error.status, str(error))
    return Outcome(*status_of(refusal_for(error)))


def _failure(status: StatusCode, message: str) -> Outcome:
    return Outcome(status.value[0], message, b"")


def _not_active() -> Outcome:
    return _outcome_of(Refused("NOT_ACTIVE", NOT_ACTIVE))


def _not_served(why: str) -> Response:
    return error_response(_outcome_of(Refused("NOT_SERVED_ON_HTTP", why)))
