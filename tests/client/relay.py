"""A gRPC server in front of a real daemon, which notes each call and can fail as a standby or a network would."""

import contextlib
import enum
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import error_details_pb2, status_pb2

OVERLOAD_DELAY_MS = 400


class Fault(enum.Enum):
    LOSE_REQUEST = enum.auto()
    LOSE_REPLY = enum.auto()
    RESET = enum.auto()  # A reply that is lost as UNKNOWN.
    REPEAT = enum.auto()
    DELAY = enum.auto()  # The caller hears that it failed, and the daemon gets it at `deliver_delayed`.
    OVERLOAD = enum.auto()


class Relay(grpc.GenericRpcHandler):
    def __init__(self, channel):
        self.channel = channel
        self.methods = []
        self.standby = False
        self.answers_to_lose = 0
        self.ran = threading.Event()
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.ledger_told = threading.Event()
        self.faults = {}  # By method: an iterator of what befalls its next calls.
        self.delayed = []

    def fail(self, method, fault, times=math.inf):
        self.faults[method] = iter(lambda: fault, None) if times == math.inf else iter([fault] * times)

    def heal(self):
        self.faults = {}

    def deliver_delayed(self):
        while self.delayed:
            with contextlib.suppress(grpc.RpcError):
                self.delayed.pop()()

    def service(self, details):
        method = details.method.rpartition("/")[2]
        token = [header for header in details.invocation_metadata if header.key == "authorization"]

        def forward(request, context):
            def send():
                return self.channel.unary_unary(details.method)(request, metadata=token, timeout=30)

            if method != "GetLedger":  # Clients ask in the background, at no fixed moment.
                self.methods.append(method)
            if self.standby:
                context.abort(grpc.StatusCode.UNAVAILABLE, "this is a standby")
            fault = next(self.faults.get(method, iter(())), None)
            if fault == Fault.OVERLOAD:
                context.set_trailing_metadata(_overloaded())
            elif fault == Fault.DELAY:
                self.delayed.append(send)
            if fault in (Fault.LOSE_REQUEST, Fault.DELAY, Fault.OVERLOAD):
                context.abort(grpc.StatusCode.UNAVAILABLE, "the call did not arrive")
            try:
                answer = [send() for _ in range(2 if fault == Fault.REPEAT else 1)][-1]
            except grpc.RpcError as refusal:
                context.set_trailing_metadata(refusal.trailing_metadata() or ())
                context.abort(refusal.code(), refusal.details())
            if method == "GetLedger":
                context.add_callback(self.ledger_told.set)
                return answer
            self.ran.set()
            self.may_answer.wait(30)
            if self.answers_to_lose:
                self.answers_to_lose, fault = self.answers_to_lose - 1, Fault.LOSE_REPLY
            if fault in (Fault.LOSE_REPLY, Fault.RESET):
                code = grpc.StatusCode.UNKNOWN if fault == Fault.RESET else grpc.StatusCode.UNAVAILABLE
                context.abort(code, "the connection broke")
            return answer

        return grpc.unary_unary_rpc_method_handler(forward)


def _overloaded():
    status = status_pb2.Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message="the call did not arrive")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason="OVERLOADED"))
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": OVERLOAD_DELAY_MS * 10**6}))
    return [("grpc-status-details-bin", status.SerializeToString())]


@contextlib.contextmanager
def relay_to(daemon):
    reconnect = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 250)]
    with grpc.insecure_channel(daemon.address, reconnect) as channel, ThreadPoolExecutor(8) as pool:
        relay = Relay(channel)
        server = grpc.server(pool, [relay])
        relay.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield relay
        finally:
            relay.may_answer.set()
            server.stop(0).wait()
