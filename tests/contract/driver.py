"""Lets the tests work the Python SDK. gateways.py describes the commands. The argument is "blocking" or "asyncio"."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from google.protobuf.json_format import MessageToDict, ParseDict

from quotad.client import AsyncClient, Client, QuotadError, Unavailable
from quotad.v1 import quota_pb2

BLOCKING = sys.argv[1] == "blocking"
clients, holds = {}, {}


async def call(method, *arguments, **options):
    return await (asyncio.to_thread(method, *arguments, **options) if BLOCKING else method(*arguments, **options))


async def run(command):
    verb, client, hold = command["do"], clients.get(command["client"]), holds.get(command.get("hold"))
    if verb == "open":
        settings = {"token": command["token"], "spool": command["spool"], "timeout_s": command["timeoutMs"] / 1000}
        clients[command["client"]] = (Client if BLOCKING else AsyncClient)(command["address"], **settings)
        return {}
    if verb in ("release", "close"):
        await call(hold.release if verb == "release" else client.close)
        return {}
    kind = getattr(quota_pb2, "GetBalanceRequest" if verb == "balance" else f"{verb.title()}Request")
    fields = {field.name: value for field, value in ParseDict(command["request"], kind()).ListFields()}
    if used := next((name for name in ("usage", "provider_usage", "flat") if name in fields), None):
        fields["used"] = fields.pop(used)
    if "ttl" in fields:
        fields["ttl_s"] = fields.pop("ttl").ToMilliseconds() / 1000
    if verb == "reserve":
        hold = await call(client.reserve, max_output_tokens=fields["estimate"].output_tokens, **fields)
        hold.keep_alive()
        holds[hold.id] = hold
        return {"reservationId": hold.id}
    reply = await call(getattr(hold or client, verb), **fields)
    return {} if verb == "extend" else reply and MessageToDict(reply)


async def answer(command):
    try:
        reply = await run(command)
        outcome = {"error": "pending"} if reply is None else {"reply": reply}
    except QuotadError as error:
        outcome = {"error": "unavailable" if isinstance(error, Unavailable) else error.reason or str(error)}
    print(json.dumps({"n": command["n"], **outcome}), flush=True)


async def main():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    async with asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.readline):
            tasks.create_task(answer(json.loads(line)))


asyncio.run(main())
