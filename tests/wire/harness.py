"""A listener over handlers that tests control, on a loop in another thread."""

import asyncio
import time
from functools import partial

import grpc
from google.rpc import error_details_pb2, status_pb2

from quotad.ledger.ledger import BrokenInvariant
from quotad.refusals import Refused
from quotad.rpc.listeners import Service, WireLimits, start_listener
from tests.support import calls

BEARER = "Bearer right"
TOKEN = (("authorization", BEARER),)
ECHO, REFUSE, BREAK, PAD, SLOW, SLOW_SHEDDABLE = (
    f"/quotad.v1.QuotaService/{name}" for name in ("Echo", "Refuse", "Break", "Pad", "Slow", "SlowSheddable")
)
WAIT_S = 10

eventually = partial(calls.eventually, timeout_s=WAIT_S)


def error_info(details):
    info = error_details_pb2.ErrorInfo()
    assert status_pb2.Status.FromString(details).details[0].Unpack(info)
    return info


def reason_of(error):
    return error_info(dict(error.trailing_metadata())["grpc-status-details-bin"]).reason


def _refuse(request):
    raise Refused("INSUFFICIENT_QUOTA", request.decode())


def _break(request):
    raise ZeroDivisionError if request else BrokenInvariant


class Served:
    def __init__(self, loop, probes, kind, address="127.0.0.1:0", tls=None, **limits):
        self.loop = loop
        self.ran = []
        self.failures = []
        self.waiting = []  # Callbacks for a sync that the test is holding back.
        self.syncing = True
        self.authenticator = probes.OneToken(BEARER.encode())
        handlers = {
            ECHO: probes.FunctionHandler(self._echo),
            REFUSE: probes.FunctionHandler(_refuse),
            BREAK: probes.FunctionHandler(_break),
            PAD: probes.FunctionHandler(lambda request: bytes(int(self._echo(request)))),
            SLOW: probes.FunctionHandler(self._slow),
            SLOW_SHEDDABLE: probes.FunctionHandler(self._slow, sheddable=True),
        }
        service = Service(handlers, self.authenticator, self._after_sync, self.failures.append)
        self.listener = self.run(start_listener(kind, address, service, tls, WireLimits(**limits))).result(WAIT_S)
        self.address = self.listener.address

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def close(self):
        return self.run(self.listener.close())

    def channel(self, credentials=None, **options):
        settings = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        settings += [(f"grpc.{name}", value) for name, value in options.items()]
        if credentials:
            return grpc.secure_channel(self.address, credentials, settings)
        return grpc.insecure_channel(self.address, settings)

    def sync(self, groups=None):
        """Lets the oldest `groups` through, or all of them from now on."""

        async def release():
            self.syncing = groups is None
            for _ in range(groups or len(self.waiting)):
                self.waiting.pop(0)()

        self.run(release()).result(WAIT_S)

    def _after_sync(self, callback):
        if self.syncing:
            self.loop.call_soon(callback)
        else:
            self.waiting.append(callback)

    def _echo(self, request):
        self.ran.append(request)
        return request

    def _slow(self, request):
        time.sleep(0.001)
        return self._echo(request)
