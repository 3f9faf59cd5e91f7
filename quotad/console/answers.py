"""Answers the console's questions about prices, in the child, where reading a whole book holds up no call."""

import asyncio
from typing import Any

import grpc
import msgspec

from quotad.console import cards
from quotad.console.link import Question
from quotad.console.proposals import propose
from quotad.refusals import Refused, invalid
from quotad.v1.admin_pb2 import GetPricesRequest
from quotad.v1.admin_pb2_grpc import AdminServiceStub

CALL_TIMEOUT_S = 80
_PAGES = {"models": cards.models, "quote": cards.quote}


class Answers:
    """It fetches each version once, as the local admin, since the pricing page may be public."""

    def __init__(self, admin_target: str) -> None:
        self._admin_target = admin_target
        self._loaded: cards.PriceList | None = None
        self._loading = asyncio.Lock()

    async def answer(self, name: str, encoded: bytes) -> bytes:
        question = msgspec.json.decode(encoded, type=Question)
        prices = await self._current(question.price_version)
        if name in _PAGES:
            return msgspec.json.encode(_PAGES[name](prices, question))
        earlier = None
        if version := question.values.get("version"):
            if not (version.isascii() and version.isdigit() and len(version) < 19):
                raise invalid("version must be a whole number")
            earlier = (await self._fetch(int(version))).document
        book = prices.book
        return msgspec.json.encode(await asyncio.to_thread(propose, book.document, book.version, question, earlier))

    async def _current(self, version: int) -> cards.PriceList:
        async with self._loading:
            if self._loaded is None or self._loaded.book.version < version:
                got = await self._fetch(0)
                self._loaded = await asyncio.to_thread(cards.PriceList, got.document, got.version.version)
            return self._loaded

    async def _fetch(self, version: int) -> Any:
        async with grpc.aio.insecure_channel(self._admin_target, [("grpc.max_receive_message_length", -1)]) as channel:
            try:
                admin: Any = AdminServiceStub(channel)
                return await admin.GetPrices(GetPricesRequest(version=version), timeout=CALL_TIMEOUT_S)
            except grpc.aio.AioRpcError as error:
                reason = "UNKNOWN_PRICE_VERSION" if error.code() == grpc.StatusCode.NOT_FOUND else "HISTORY_UNAVAILABLE"
                raise Refused(reason, error.details() or "") from None
