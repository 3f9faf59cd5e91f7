"""Finds the account of an API key, and says what its holder may see of it."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any

from quotad.client import AsyncClient, QuotadError, Refusal
from quotad.constants import QUOTA_PER_DOLLAR
from quotad.v1.key_pb2 import ResolveKeyResponse

MOST_REMEMBERED = 200_000
REFRESH_S = 60
UNLIMITED = 2**63 - 1
_RATES = ("requests_per_minute", "tokens_per_minute", "max_open_reservations")


class Keys:
    """Remembering an account is safe, since Reserve refuses it once its key is revoked.

    It also lets a sidecar go on serving known keys while its authority is away.
    """

    def __init__(self, client: AsyncClient, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._client, self._spawn = client, spawn
        self._known: OrderedDict[bytes, tuple[str, float]] = OrderedDict()

    async def account_of(self, key: str) -> str:
        digest = hashlib.sha256(key.encode()).digest()
        if digest not in self._known:
            return (await self.check(key)).account
        account, checked_at = self._known[digest]
        if monotonic() - checked_at > REFRESH_S:
            self._remember(digest, account)
            self._spawn(self._refresh(key))
        return account

    async def check(self, key: str) -> ResolveKeyResponse:
        """Asks quotad, for when no Reserve will."""
        digest = hashlib.sha256(key.encode()).digest()
        try:
            standing = await self._client.resolve_key(key)
        except Refusal:
            self._known.pop(digest, None)
            raise
        self._remember(digest, standing.account)
        return standing

    async def _refresh(self, key: str) -> None:
        with suppress(QuotadError):
            await self.check(key)

    def _remember(self, digest: bytes, account: str) -> None:
        self._known[digest] = account, monotonic()
        self._known.move_to_end(digest)
        if len(self._known) > MOST_REMEMBERED:
            self._known.popitem(last=False)


def balance_json(standing: ResolveKeyResponse) -> bytes:
    rules = standing.rules
    budgets = [
        {
            "name": each.name,
            "limit_quota": each.budget.limit_quota,
            "spent_quota": each.spent_quota,
            "held_quota": each.held_quota,
            "models": list(each.budget.models),
            "end_time": each.end_time.ToJsonString() if each.HasField("end_time") else None,
        }
        for each in standing.budgets
    ]
    shown = {
        "key": standing.account,
        "available_quota": None if standing.available_quota == UNLIMITED else standing.available_quota,
        "quota_per_unit": QUOTA_PER_DOLLAR,
        "budgets": budgets,
        "expire_time": rules.expire_time.ToJsonString() if rules.HasField("expire_time") else None,
        "allowed_models": list(rules.allowed_models) or None,
        **{name: getattr(rules, name) or None for name in _RATES},
    }
    return json.dumps(shown).encode()
