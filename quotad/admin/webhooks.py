"""Webhooks, as the journal keeps them: each is a setting, with its key and how far it has been delivered."""

import base64
import re
import secrets
from urllib.parse import urlsplit

from quotad.admin.actor import Actor
from quotad.journal.v1.journal_pb2 import Record, Setting, StoredWebhook
from quotad.ledger.state.state import State
from quotad.refusals import Refused, invalid
from quotad.v1 import webhook_pb2
from quotad.v1.account_pb2 import AlertKind
from quotad.v1.webhook_pb2 import Webhook

KEY_PREFIX = "webhook/"
MAX_WEBHOOKS = 16
SIGNING_KEY_BYTES = 32
_URL = re.compile(r"https?://[!-~]{1,2000}")


def stored_webhooks(state: State) -> dict[str, StoredWebhook]:
    found = [setting.webhook for key, setting in state.settings.items() if key.startswith(KEY_PREFIX)]
    return {stored.webhook.id: stored for stored in found}


def create_webhook(actor: Actor, request: webhook_pb2.CreateWebhookRequest) -> webhook_pb2.CreateWebhookResponse:
    asked = request.webhook
    actor.ledger.require_format(2, "a webhook")
    _check_url(asked.url)
    kinds = sorted(set(asked.kinds))
    if not set(kinds) <= set(AlertKind.values()[1:]):
        raise invalid("kinds has one that is not an AlertKind")
    actor.subtree(asked.under)
    if len(stored_webhooks(actor.state)) >= MAX_WEBHOOKS:
        raise invalid(f"there are {MAX_WEBHOOKS} webhooks already, which is the most")
    webhook = Webhook(id=f"wh_{secrets.token_hex(6)}", url=asked.url, kinds=kinds, under=asked.under)
    webhook.create_time.FromMilliseconds(actor.ledger.now_ms)
    key = secrets.token_bytes(SIGNING_KEY_BYTES)
    store_webhook(actor, StoredWebhook(webhook=webhook, signing_key=key, delivered_sequence=actor.state.sequence))
    return webhook_pb2.CreateWebhookResponse(webhook=shown(webhook), secret="whsec_" + base64.b64encode(key).decode())


def delete_webhook(actor: Actor, request: webhook_pb2.DeleteWebhookRequest) -> webhook_pb2.DeleteWebhookResponse:
    if KEY_PREFIX + request.id not in actor.state.settings:
        raise Refused("UNKNOWN_WEBHOOK", f'unknown webhook "{request.id[:256]}"')
    actor.emit([Record(setting=Setting(key=KEY_PREFIX + request.id))])
    return webhook_pb2.DeleteWebhookResponse()


def store_webhook(actor: Actor, stored: StoredWebhook) -> None:
    actor.emit([Record(setting=Setting(key=KEY_PREFIX + stored.webhook.id, webhook=stored))])


def shown(webhook: Webhook) -> Webhook:
    """Without the URL's path and query, which are often a secret."""
    public, url = Webhook(), urlsplit(webhook.url)
    public.CopyFrom(webhook)
    public.url = f"{url.scheme}://{url.netloc}"
    return public


def _check_url(text: str) -> None:
    if not _URL.fullmatch(text):
        raise invalid("url must start with https:// or http://, and be at most 2,000 ASCII characters with no spaces")
    try:
        url = urlsplit(text)
        if not (url.hostname or "").encode("idna") or url.port == 0:
            raise ValueError
    except ValueError:
        raise invalid("url has no valid host and port") from None
    if url.username is not None:
        raise invalid("url must not hold a user or password: the signature authenticates a delivery")
