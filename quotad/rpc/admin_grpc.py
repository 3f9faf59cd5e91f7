"""Serves the admin calls, and reflection, on a grpc.aio server."""

import asyncio
import contextlib
from collections import defaultdict
from functools import partial
from typing import Any

import grpc

from quotad.refusals import Refused
from quotad.rpc.admin_calls import AdminCalls, Route
from quotad.rpc.listeners import reflection
from quotad.rpc.listeners.grpcio_listener import Context, authorization_of, requests_of, streaming_method, unary_method
from quotad.rpc.listeners.standard_methods import only_message
from quotad.rpc.listeners.status import STATUS_BY_NUMBER, CallFailed
from quotad.rpc.statuses import status_of


def grpc_handlers(calls: AdminCalls) -> list[grpc.GenericRpcHandler]:
    services: dict[str, dict[str, Any]] = defaultdict(dict)
    for route in calls.routes:
        wrap = streaming_method if route.rpc.server_streaming else unary_method
        services[route.rpc.containing_service.full_name][route.rpc.name] = wrap(partial(_serve, calls, route))
    reflect = streaming_method(partial(_reflect, calls, reflection.Reflection(services)))
    services |= {name: {reflection.METHOD: reflect} for name in reflection.SERVICES}
    return [grpc.method_handlers_generic_handler(name, methods) for name, methods in services.items()]


async def _serve(calls: AdminCalls, route: Route, context: Context) -> bytes | None:
    async def write(response: bytes) -> bool:
        try:
            await context.write(response)
        except (grpc.aio.BaseError, asyncio.InvalidStateError):
            return False
        return True

    try:
        return await calls.serve(route, authorization_of(context), lambda: only_message(requests_of(context)), write)
    except Refused as refused:
        raise _failure(refused) from None


async def _reflect(calls: AdminCalls, described: reflection.Reflection, context: Context) -> None:
    try:
        actor = calls.identify(authorization_of(context))
        async with contextlib.aclosing(described.respond(requests_of(context))) as responses:
            async for response in responses:
                actor.check_token()
                await context.write(response.SerializeToString())
    except Refused as refused:
        await calls.commits.synced()
        raise _failure(refused) from None


def _failure(refused: Refused) -> CallFailed:
    code, message, details = status_of(refused)
    return CallFailed(STATUS_BY_NUMBER[code], message, details)
