"""Answers the queries that the daemon passes on. The daemon has checked the caller's token."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from quotad.console.answers import Answers
from quotad.history import margins, month_end, receipts, statements, usage
from quotad.history.history import History, get_status
from quotad.history.link import MAX_LINE_BYTES, Answer, Call, line_of
from quotad.history.view import View
from quotad.refusals import Refused
from quotad.v1 import history_pb2

log = logging.getLogger(__name__)

QUERIES: dict[str, Callable[[View, Any], Any]] = {
    "ListReceiptsRequest": receipts.list_receipts,
    "FindReceiptsRequest": receipts.find_receipts,
    "ReportUsageRequest": usage.report_usage,
    "GetStatementRequest": statements.get_statement,
    "ListStatementsRequest": month_end.list_statements,
    "RecostRequest": margins.preview_recosting,
    "GetHistoryStatusRequest": get_status,
}


async def start_socket_service(history: History, console: Answers, path: Path) -> asyncio.Server:
    return await asyncio.start_unix_server(partial(_serve, history, console), path, limit=MAX_LINE_BYTES)


async def _serve(
    history: History, console: Answers, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
        call = msgspec.json.decode(await reader.readuntil(), type=Call)
        answering = asyncio.create_task(_answer(history, console, call))
        caller_left = asyncio.create_task(reader.read(1))
        await asyncio.wait([answering, caller_left], return_when=asyncio.FIRST_COMPLETED)
        caller_left.cancel()
        if not answering.cancel():
            writer.write(line_of(answering.result()))
            await writer.drain()


async def _answer(history: History, console: Answers, call: Call) -> Answer:
    history.note_durable(call.durable_sequence)
    try:
        if call.query not in QUERIES:
            return Answer(response=await console.answer(call.query, call.request))
        request = getattr(history_pb2, call.query).FromString(call.request)
        response = await history.ask(QUERIES[call.query], request, call.scope)
    except Refused as refused:
        return Answer(reason=refused.reason, message=str(refused))
    except Exception as error:  # With no answer, the daemon would ask again and again.
        log.error("%s failed", call.query, exc_info=error)
        return Answer(reason="INTERNAL", message=f"the query failed with {type(error).__name__}: see the daemon's log")
    return Answer(response=response.SerializeToString())
