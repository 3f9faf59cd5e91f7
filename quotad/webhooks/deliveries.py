"""Runs a sender for each webhook while this authority is active, and journals how far each has got."""

import asyncio
from collections.abc import Callable

from quotad.admin import webhooks
from quotad.admin.actor import Actor
from quotad.clock import now_ms
from quotad.journal.v1.journal_pb2 import StoredWebhook
from quotad.ledger.commands import upkeep
from quotad.ledger.ledger import Ledger
from quotad.store.group_commit import GroupCommit
from quotad.store.journal import Journal
from quotad.v1 import webhook_pb2
from quotad.webhooks.sender import Sender

SAVE_INTERVAL_S = 1  # What was delivered since is delivered again after a crash.


class Deliveries:
    def __init__(
        self,
        ledger: Ledger,
        journal: Journal,
        commits: GroupCommit,
        fail: Callable[[BaseException], None],
        is_active: Callable[[], bool] = lambda: True,
    ) -> None:
        self._ledger, self._journal, self._commits = ledger, journal, commits
        self._fail, self._is_active = fail, is_active
        self._senders: dict[str, Sender] = {}
        self._timer: asyncio.TimerHandle | None = None

    def begin(self) -> None:
        """Nothing is sent before this."""
        self._tick()
        self._match_senders()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._save()
        self._match_senders()

    def create(self, actor: Actor, request: webhook_pb2.CreateWebhookRequest) -> webhook_pb2.CreateWebhookResponse:
        response = webhooks.create_webhook(actor, request)
        self._match_senders()
        return response

    def delete(self, actor: Actor, request: webhook_pb2.DeleteWebhookRequest) -> webhook_pb2.DeleteWebhookResponse:
        response = webhooks.delete_webhook(actor, request)
        self._match_senders()
        return response

    def list(self, actor: Actor, request: webhook_pb2.ListWebhooksRequest) -> webhook_pb2.ListWebhooksResponse:
        response = webhook_pb2.ListWebhooksResponse()
        for id, stored in webhooks.stored_webhooks(actor.state).items():
            standing = response.webhooks.add(webhook=webhooks.shown(stored.webhook))
            if sender := self._senders.get(id):
                standing.MergeFrom(sender.standing)
        response.webhooks.sort(key=lambda standing: standing.webhook.create_time.ToMilliseconds())
        return response

    def failing(self) -> int:
        return sum(bool(sender.standing.failures) for sender in self._senders.values())

    def delay_s(self) -> int:
        """Of the oldest alert that is waiting."""
        standings = [sender.standing for sender in self._senders.values()]
        since_s = [standing.waiting_since.seconds for standing in standings if standing.HasField("waiting_since")]
        return max(0, now_ms() // 1000 - min(since_s)) if since_s else 0

    def _match_senders(self) -> None:
        wanted = webhooks.stored_webhooks(self._ledger.state) if self._timer and self._is_active() else {}
        for id in self._senders.keys() - wanted.keys():
            self._senders.pop(id).task.cancel()
        for id in wanted.keys() - self._senders.keys():
            self._senders[id] = Sender(wanted[id], self._ledger.state, self._journal, self._commits)

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(SAVE_INTERVAL_S, self._tick)
        self._save()

    def _save(self) -> None:
        if not self._is_active():
            self._match_senders()
            return
        try:
            for id, sender in self._senders.items():
                stored = StoredWebhook()
                stored.CopyFrom(self._ledger.state.settings[webhooks.KEY_PREFIX + id].webhook)
                if stored.delivered_sequence != sender.standing.delivered_sequence:
                    stored.delivered_sequence = sender.standing.delivered_sequence
                    upkeep.advance(self._ledger, now_ms(), None)
                    webhooks.store_webhook(Actor(self._ledger, ""), stored)
        except Exception as error:
            self._fail(error)
