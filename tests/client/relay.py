"""A gRPC server in front of a real daemon, which notes each call and can fail as a standby or a network would."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc


class Relay(grpc.GenericRpcHandler):
    def __init__(self, channel):
        self.channel = channel
        self.methods = []
        self.standby = False
        self.answers_to_lose = 0
        self.ran = threading.Event()
        self.may_answer = threading.Event()
        self.may_answer.set()

    def service(self, details):
        def forward(request, context):
            self.methods.append(details.method.rpartition("/")[2])
            if self.standby:
                context.abort(grpc.StatusCode.UNAVAILABLE, "this is a standby")
            token = [header for header in details.invocation_metadata if header.key == "authorization"]
            try:
                answer = self.channel.unary_unary(details.method)(request, metadata=token)
            except grpc.RpcError as refusal:
                context.abort(refusal.code(), refusal.details())
            self.ran.set()
            self.may_answer.wait(30)
            if self.answers_to_lose:
                self.answers_to_lose -= 1
                context.abort(grpc.StatusCode.UNAVAILABLE, "the connection broke")
            return answer

        return grpc.unary_unary_rpc_method_handler(forward)


@contextlib.contextmanager
def relay_to(daemon):
    with grpc.insecure_channel(daemon.address) as channel, ThreadPoolExecutor(8) as pool:
        relay = Relay(channel)
        server = grpc.server(pool, [relay])
        relay.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield relay
        finally:
            relay.may_answer.set()
            server.stop(0).wait()
