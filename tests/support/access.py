"""A real daemon with an admin port, and clients that hold one token each."""

import contextlib
import itertools
import json
import re
from functools import partial

import grpc
from google.protobuf.message_factory import GetMessageClass

from quotad.v1 import admin_pb2, quota_pb2
from tests.support.daemon import refusal_of, running

# "unit" costs one point an input token.
PRICES = {"ModelRatio": {"unit": 1}, "CompletionRatio": {"unit": 1}, "GroupRatio": {"default": 1, "half": 0.5}}
QUOTA_SERVICE = quota_pb2.DESCRIPTOR.services_by_name["QuotaService"]
ADMIN_SERVICE = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
RPCS = {rpc.name: rpc for service in (QUOTA_SERVICE, ADMIN_SERVICE) for rpc in service.methods}

_numbers = itertools.count()


def unique(prefix="n"):
    return f"{prefix}{next(_numbers)}"


class Client:
    """Any RPC of either service, with the request's fields as keywords: `client.Credit(id=..., ...)`."""

    def __init__(self, channels, secret=None, name=None):
        self.channels, self.secret, self.name = channels, secret, name

    def __getattr__(self, method):
        return partial(self.call, method)

    def call(self, method, /, **fields):
        rpc = RPCS[method]
        channel, request = self.channels[rpc.containing_service], GetMessageClass(rpc.input_type)(**fields)
        shape = f"{'stream' if rpc.client_streaming else 'unary'}_{'stream' if rpc.server_streaming else 'unary'}"
        send = getattr(channel, shape)(
            f"/{rpc.containing_service.full_name}/{method}",
            type(request).SerializeToString,
            GetMessageClass(rpc.output_type).FromString,
        )
        metadata = [("authorization", f"Bearer {self.secret}")] if self.secret else []
        return send(iter([request]) if rpc.client_streaming else request, metadata=metadata, timeout=30)

    def finish(self, method, /, **fields):
        outcome = self.call(method, **fields)
        return list(outcome) if RPCS[method].server_streaming else outcome

    def refusal(self, method, /, **fields):
        return refusal_of(lambda _: self.finish(method, **fields), None)

    def create(self, name, quota=0, parent="", wallet=False, **rules):
        self.CreateAccounts(**new_account(name, quota, parent, wallet, **rules))
        return name

    def update(self, account, **rules):
        return self.UpdateAccount(**new_rules(account, **rules))

    def reserve(self, account, tokens=10):
        return self.Reserve(**reservation(account, tokens)).reservation_id

    def charge(self, account, quota):
        return self.Charge(request_id=unique(), account=account, flat={"quota": quota, "label": "x"}).receipt_id


def new_account(name, quota=0, parent="", wallet=False, **rules):
    return {"accounts": [{"name": name, "opening_quota": quota, "parent": parent, "wallet": wallet, "rules": rules}]}


def new_rules(account, **rules):
    return {"account": account, "rules": rules, "update_mask": {"paths": list(rules)}}


def reservation(account, tokens=10):
    return {"account": account, "model": "unit", "estimate": {"input_tokens": tokens}}


class Site:
    def __init__(self, daemon, channels, admin_address):
        self.daemon, self.channels, self.admin_address = daemon, channels, admin_address
        self.admin = self.client("admin")

    def client(self, role, **terms):
        token = {"name": unique(role), "role": f"ROLE_{role.upper()}", **terms}
        created = self.daemon.admin.CreateToken(admin_pb2.CreateTokenRequest(token=token))
        return Client(self.channels, created.secret, token["name"])

    def rejoin(self, client):
        """The same token, after a restart."""
        return Client(self.channels, client.secret, client.name)


def admin_address_of(daemon):
    return re.search(r"the admin port is (\S+)", daemon.log.read_text())[1]


@contextlib.contextmanager
def serving(directory, *serve_args):
    prices = directory / "prices.json"
    prices.write_text(json.dumps(PRICES))
    with running("--prices", prices, "--admin-listen", "127.0.0.1:0", *serve_args, data=directory / "data") as daemon:
        address = admin_address_of(daemon)
        with grpc.insecure_channel(daemon.address) as gateway, grpc.insecure_channel(address) as admin:
            yield Site(daemon, {QUOTA_SERVICE: gateway, ADMIN_SERVICE: admin}, address)
