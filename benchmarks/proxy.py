"""A TCP proxy on loopback that delays every byte, and can be cut. It runs on a thread of its own."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator

CHUNK_BYTES = 1 << 18


class Proxy:
    def __init__(self, target: str, delay_s: float) -> None:
        self.target, self.address = target, ""
        self._delay_s = delay_s
        self._is_cut = False
        self._writers: set[asyncio.StreamWriter] = set()
        self._stopping = asyncio.Event()

    def cut(self) -> None:
        """Drops every connection, and refuses new ones."""
        self._is_cut = True
        self._loop.call_soon_threadsafe(self._drop_all)

    def heal(self) -> None:
        self._is_cut = False

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)

    async def serve(self, listening: threading.Event) -> None:
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        listening.set()
        await self._stopping.wait()
        server.close()
        self._drop_all()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    def _drop_all(self) -> None:
        for writer in self._writers:
            writer.transport.abort()

    async def _connect(self, near_reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        host, _, port = self.target.rpartition(":")
        with contextlib.suppress(OSError), contextlib.closing(near):
            far_reader, far = await asyncio.open_connection(host, int(port))
            self._writers |= {near, far}
            if self._is_cut or self._stopping.is_set():
                self._drop_all()
            await asyncio.gather(self._pump(near_reader, far), self._pump(far_reader, near))
            self._writers -= {near, far}

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def write(data: bytes) -> None:
            if not writer.is_closing():
                writer.write(data)

        with contextlib.suppress(OSError):
            while data := await reader.read(CHUNK_BYTES):
                self._loop.call_later(self._delay_s, write, data)
        await asyncio.sleep(self._delay_s)
        writer.close()


@contextlib.contextmanager
def proxy_to(target: str, round_trip_s: float = 0) -> Iterator[Proxy]:
    proxy, listening = Proxy(target, round_trip_s / 2), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=(proxy.serve(listening),))
    thread.start()
    listening.wait()
    try:
        yield proxy
    finally:
        proxy.stop()
        thread.join()
