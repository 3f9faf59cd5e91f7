"""A real daemon with stock grpcio clients."""

import contextlib
import json
import subprocess
import sys
from dataclasses import dataclass

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.store.directory import DataDirectory
from quotad.v1 import account_pb2, admin_pb2, admin_pb2_grpc, quota_pb2, quota_pb2_grpc


class _WithToken(grpc.UnaryUnaryClientInterceptor):
    def __init__(self, token):
        self.header = ("authorization", f"Bearer {token}")

    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details._replace(metadata=details.metadata or [self.header]), request)


@dataclass(frozen=True)
class Daemon(ScratchDaemon):
    quota: quota_pb2_grpc.QuotaServiceStub  # Sends the gateway token unless a call gives its own metadata.
    admin: admin_pb2_grpc.AdminServiceStub

    def create(self, name, quota=0, parent="", wallet=False, **rules):
        spec = account_pb2.AccountSpec(name=name, opening_quota=quota, parent=parent, wallet=wallet, rules=rules)
        self.admin.CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=[spec]))
        return name

    def balance(self, account):
        return self.quota.GetBalance(quota_pb2.GetBalanceRequest(account=account))

    def cli(self, *arguments, **options):
        return run_cli(*arguments, "--data", self.data, **options)

    def cli_json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running(*serve_args, data=None, token=None, launcher=()):
    """History is off unless `serve_args` has "--history", "eager", which keeps up even on a busy machine."""
    with (
        scratch_daemon("--history", "off", *map(str, serve_args), data=data, launcher=launcher) as daemon,
        grpc.insecure_channel(daemon.address) as gateway,
        grpc.insecure_channel(
            DataDirectory(daemon.data).admin_target, [("grpc.max_receive_message_length", -1)]
        ) as admin,
    ):
        quota = quota_pb2_grpc.QuotaServiceStub(grpc.intercept_channel(gateway, _WithToken(token or daemon.token)))
        yield Daemon(**vars(daemon), quota=quota, admin=admin_pb2_grpc.AdminServiceStub(admin))


def run_cli(*arguments, status=0, **options):
    command = [sys.executable, "-m", "quotad", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


@dataclass(frozen=True)
class Refusal:
    code: grpc.StatusCode
    reason: str
    message: str
    metadata: dict
    retry_ms: int | None


def refusal_of(method, request, **options):
    """Makes a call that must be refused, and reads the refusal as a gateway would."""
    with pytest.raises(grpc.RpcError) as caught:
        method(request, **options)
    error = caught.value
    status = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    assert status.code == error.code().value[0]
    assert any(detail.Unpack(info) for detail in status.details)
    retry_ms = retry.retry_delay.ToMilliseconds() if any(detail.Unpack(retry) for detail in status.details) else None
    return Refusal(error.code(), info.reason, error.details(), dict(info.metadata), retry_ms)
