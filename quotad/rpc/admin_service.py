"""AdminService on grpcio: the table of its methods, and what is done around every call."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from quotad.journal.v1.journal_pb2 import Records
from quotad.ledger import upkeep
from quotad.ledger.admin import accounts, money, prices, standings
from quotad.ledger.admin.session import Session
from quotad.ledger.ledger import Ledger
from quotad.pricing.checks import check_document
from quotad.refusals import Refused
from quotad.rpc.quota_service import now_ms
from quotad.rpc.statuses import status_of
from quotad.store.group_commit import GroupCommit
from quotad.store.journal import Journal
from quotad.v1 import admin_pb2

SERVICE = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
STATUS_BY_NUMBER = {status.value[0]: status for status in grpc.StatusCode}
ALERT_GROUPS_PER_READ = 8

Context = grpc.aio.ServicerContext[Any, Any]


@dataclass(frozen=True)
class AdminService:
    ledger: Ledger
    journal: Journal
    commits: GroupCommit
    fail: Callable[[BaseException], None]

    def handler(self) -> grpc.GenericRpcHandler:
        commands: dict[str, Callable[..., Any]] = {
            "CreateAccounts": accounts.create_accounts,
            "GetAccount": standings.get_account,
            "ListAccounts": standings.list_accounts,
            "UpdateAccount": accounts.update_account,
            "SetAccountTemplate": accounts.set_account_template,
            "GetAccountTemplate": accounts.get_account_template,
            "Credit": money.credit,
            "Debit": money.debit,
            "CreateGrant": money.create_grant,
            "CancelGrant": money.cancel_grant,
            "Refund": money.refund,
            "ListReservations": standings.list_reservations,
            "ExpireReservation": money.expire_reservation,
            "WatchAlerts": self._watch_alerts,
            "SetPrices": self._set_prices,
            "GetPrices": prices.get_prices,
            "ListPriceVersions": prices.list_price_versions,
        }
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        for method in SERVICE.methods:
            serve = self._stream if method.server_streaming else self._unary
            wrap = (
                grpc.unary_stream_rpc_method_handler if method.server_streaming else grpc.unary_unary_rpc_method_handler
            )
            handlers[method.name] = wrap(partial(serve, commands[method.name], GetMessageClass(method.input_type)))
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    async def _unary(
        self, command: Callable[..., Any], takes: type[Message], request: bytes, context: Context
    ) -> bytes:
        async with self._answering(context):
            response = command(self._session(), takes.FromString(request))
            encoded: bytes = (await response if inspect.isawaitable(response) else response).SerializeToString()
        return encoded

    async def _stream(
        self, command: Callable[..., Any], takes: type[Message], request: bytes, context: Context
    ) -> None:
        async with self._answering(context):
            async for response in command(self._session(), takes.FromString(request)):
                try:
                    await context.write(response.SerializeToString())
                except (grpc.aio.BaseError, asyncio.InvalidStateError):
                    return  # The reader has left.

    def _session(self) -> Session:
        upkeep.advance(self.ledger, now_ms(), None)
        return Session(self.ledger, "local admin")

    @contextlib.asynccontextmanager
    async def _answering(self, context: Context) -> AsyncIterator[None]:
        """Holds the answer, a refusal too, until what it saw is on disk."""
        refused = None
        try:
            yield
        except DecodeError as error:
            refused = Refused("MALFORMED_MESSAGE", str(error))
        except Refused as error:
            refused = error
        except Exception as error:
            self.fail(error)
            raise
        await self.commits.synced()
        if refused:
            code, message, details = status_of(refused)
            await context.abort(STATUS_BY_NUMBER[code], message, (("grpc-status-details-bin", details),))

    async def _set_prices(self, session: Session, request: admin_pb2.SetPricesRequest) -> admin_pb2.SetPricesResponse:
        for _ in check_document(request.document):
            await asyncio.sleep(0)
        return prices.set_prices(self._session(), request)

    async def _watch_alerts(
        self, session: Session, request: admin_pb2.WatchAlertsRequest
    ) -> AsyncIterator[admin_pb2.WatchAlertsResponse]:
        top = session.subtree(request.under)
        after = request.after_sequence if request.HasField("after_sequence") else session.state.sequence
        while True:
            more = self.commits.new_alerts
            groups = self.journal.alert_groups(after, ALERT_GROUPS_PER_READ)
            for group in groups:
                for sequence, record in enumerate(Records.FromString(group.records).records, group.first):
                    account = session.state.account(record.alert.account) if record.HasField("alert") else None
                    if sequence > after and account and account.within(top):
                        record.alert.sequence = sequence
                        record.alert.time.FromMilliseconds(record.time_ms)
                        yield admin_pb2.WatchAlertsResponse(alert=record.alert)
                after = group.last
                await asyncio.sleep(0)
            if not groups:
                if request.past_only:
                    return
                await more.wait()
