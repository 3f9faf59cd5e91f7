"""Every method of AdminService and the link, with every role. None is answered INTERNAL, and replay agrees.

The methods and their requests come from the descriptors, so a new one is covered as it is added.
"""

import asyncio
import contextlib

from google.protobuf.message_factory import GetMessageClass

from fuzz.choices import SEPARATOR, Choices, random_steps
from fuzz.scene import TOKENS
from fuzz.targets import requests
from quotad.journal.v1.journal_pb2 import Records
from quotad.link.v1 import link_pb2
from quotad.refusals import Refused
from quotad.rpc.admin_service import AdminService
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.handler import Outcome
from quotad.rpc.link_service import link_handlers
from quotad.rpc.statuses import status_of
from quotad.sidecar.authority import KEY_BYTES, Authority
from quotad.sidecar.versions import LINK_VERSIONS

WORDS = [SEPARATOR]
LINK_RPCS = list(link_pb2.DESCRIPTOR.services_by_name["LinkService"].methods)
NODE_TOKEN = next(token for token in TOKENS if token.name == "node")
TEXTS = {
    "id": ["a", "b", "c"],
    "grant": [],  # A field that is named here is nearly always set.
    "quota": [],
    "under": ["", *requests.NAMES],
    "page_token": ["", "", "1", "-1", "9" * 30],
    "time_zone": ["", "Europe/Berlin", "__init__/x", "localtime", "../x"],
    "token": [token.name for token in TOKENS],
    "method": [rpc.name for rpc in requests.RPCS],
    "url": ["https://hooks.invalid/a", "http://[", "http://a:b@hooks.invalid:99999"],
}
HELLO = {"node": 1, "key": bytes(KEY_BYTES), "name": "east", "link_version": LINK_VERSIONS[-1], "authority": 0}
MOST_TURNS = 100  # A stream that follows the journal never ends.


def seeds():
    return [random_steps(seed, 32, 64) for seed in range(300)]


def check(data):
    """Returns the methods that succeeded."""
    return asyncio.run(_check(data))


async def _check(data):
    run = Run()
    for step in data.split(SEPARATOR):
        choices = Choices(step, run.texts)
        action = choices.pick([*[run.admin] * 8, run.link, run.report, run.hold, run.call])
        likely = NODE_TOKEN if action in (run.link, run.report) else TOKENS[0]
        await run.settle(action(choices, choices.pick([likely] * len(TOKENS) + TOKENS)))
    requests.check_state(run)
    return set(run.answered)


class Run(requests.Run):
    """It stands in for the group commit too."""

    def __init__(self):
        super().__init__()
        self.texts |= {**TEXTS, "document": [self.ledger.state.book.document]}
        self.new_alerts = asyncio.Event()
        authority = Authority(self.ledger, lease_ms=60_000)
        self.handlers |= link_handlers(authority, self.handlers)
        service = AdminService(self.ledger, self.scene, self, requests.reraise, authority=authority)
        self.calls = service.calls(TokenAuthenticator(self.ledger.state))

    async def synced(self):
        self.scene.sync()

    async def settle(self, call):
        if call is None:
            return
        task = asyncio.create_task(call)
        for _ in range(MOST_TURNS):
            if not task.done():
                await asyncio.sleep(0)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def admin(self, choices, token):
        route = choices.pick(self.calls.routes)

        async def read():
            takes = GetMessageClass(route.rpc.input_type)
            return choices.fill(takes()).SerializeToString() if choices.below(16) < 15 else choices.rest()

        async def write(response):
            return True

        try:
            outcome = Outcome(0, "", await self.calls.serve(route, f"Bearer {token.name}".encode(), read, write) or b"")
        except Refused as refused:
            outcome = Outcome(*status_of(refused))
        self.note(route.rpc, outcome)

    def link(self, choices, token):
        rpc = choices.pick(LINK_RPCS)
        self.send(rpc, token, choices.fill(GetMessageClass(rpc.input_type)()).SerializeToString())

    def report(self, choices, token):
        """A Sync that is in step with the authority, so that its records are booked and its asks heard."""
        last = self.answered.get("Sync", link_pb2.SyncResponse())
        records = choices.fill(Records()).SerializeToString()
        request = choices.fill(link_pb2.SyncRequest())
        for name, value in {**HELLO, "epoch": last.epoch, "last_lease": last.last_lease, "records": records}.items():
            setattr(request, name, value)
        request.after.CopyFrom(last.reported)
        self.send(LINK_RPCS[0], token, request.SerializeToString())
