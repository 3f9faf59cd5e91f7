"""Server reflection from grpcio's own package, as a stream of raw requests."""

import importlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.message import Message
from grpc_reflection.v1alpha import reflection, reflection_pb2

from quotad.rpc.listeners.status import parse

# Reflection describes only what has been imported. Clients need the details to print a refusal.
importlib.import_module("google.rpc.error_details_pb2")
importlib.import_module("quotad.v1.quota_pb2")

SERVICES = (
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
)  # Alike but for the name.
METHOD = "ServerReflectionInfo"


class Reflection:
    def __init__(self, service_names: Iterable[str]) -> None:
        names = [*service_names, reflection.SERVICE_NAME]
        self._servicer: Any = reflection.aio.ReflectionServicer(names, _Pool())  # type: ignore[no-untyped-call]

    def respond(self, requests: AsyncIterator[bytes]) -> AsyncGenerator[Message, None]:
        parsed = (parse(reflection_pb2.ServerReflectionRequest, request) async for request in requests)
        responses: AsyncGenerator[Message, None] = self._servicer.ServerReflectionInfo(parsed, None)
        return responses


class _Pool:
    """The default pool, which by itself does not take a method's name for a symbol."""

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> FileDescriptor:
        pool = descriptor_pool.Default()
        try:
            file: FileDescriptor = pool.FindFileContainingSymbol(symbol)
        except KeyError:
            file = pool.FindMethodByName(symbol).containing_service.file
        return file
