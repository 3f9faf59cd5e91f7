"""Reads large requests in a child process, since one of 32 MiB can take most of a second from every open stream."""

import asyncio
import multiprocessing
import os
import signal
import threading
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

from quotad.metering.apis import Api
from quotad.metering.requests import Request

LARGE_BYTES = 1 << 20


class RequestReader:
    def __init__(self, output_tokens: int) -> None:
        self._output_tokens = output_tokens
        self._child: ProcessPoolExecutor | None = None

    async def read(self, api: Api, content_type: str, body: bytes, model: str) -> Request:
        arguments = api, content_type, body, model, self._output_tokens
        if len(body) < LARGE_BYTES:
            return Request(*arguments)
        child = self._child = self._child or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _follow_parent
        )
        try:
            return await asyncio.get_running_loop().run_in_executor(child, Request, *arguments)
        except BrokenProcessPool:
            if self._child is child:
                self._child = None
            raise


def _follow_parent() -> None:
    """Ends with the adapter, even one that is killed, and not on the Ctrl-C that starts its drain."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
