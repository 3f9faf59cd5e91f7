"""The SDK's calls and a reservation's life, as coroutines. blocking.py runs the same ones without a loop."""

import contextlib
import functools
import math
from asyncio import CancelledError
from collections.abc import Coroutine, Generator, Mapping, Sequence
from os import urandom
from pathlib import Path
from time import monotonic
from typing import Any, Self, TypeAlias

from google.protobuf.duration_pb2 import Duration

from quotad.client.endpoints import Endpoints, Tls
from quotad.client.errors import InvalidRequest, QuotadError, Refusal, Unavailable
from quotad.client.links import Link
from quotad.client.sender import Sender, log
from quotad.client.usage import Used, used_field
from quotad.v1 import quota_pb2
from quotad.v1.quota_pb2 import ChargeResponse, CommitRequest, CommitResponse, FlatAmount, ReserveRequest
from quotad.v1.usage_pb2 import Usage

Tags: TypeAlias = Mapping[str, str] | None
Receipt: TypeAlias = CommitResponse | ChargeResponse

DEFAULT_TTL_S = 600
RENEWALS_PER_TTL = 3
_UNSETTLED = ("open", "owed")


class Hold:
    """What a reservation knows. Its fields are set once Reserve has answered."""

    id: str
    held_quota: int
    available_quota: int
    max_output_tokens: int  # Send this limit to the provider.
    waived_reason: str
    receipt: Receipt | None = None
    _recorded: Used | None = None
    _renew_at = 0.0
    _model = _group = ""  # Set by Extend.

    def __init__(self, link: Link, request: bytes, ttl_s: float) -> None:
        self._link = link
        self._request = request  # A serialised ReserveRequest.
        self._ttl_s = ttl_s
        self._state = "new"  # Then "open", and "committed", "released", or "owed" after a refused Commit.

    @property
    def model(self) -> str:
        return self._model or ReserveRequest.FromString(self._request).model

    @property
    def is_open(self) -> bool:
        return self._state == "open"

    def record(self, used: Used | None) -> None:
        """Notes the usage so far, for the end of the block to commit. None, as in most chunks, is ignored."""
        if used is not None:
            self._recorded = used

    def keep_alive(self) -> None:
        """Extends the hold until it is settled. A `with` block does this by itself."""
        if self._state == "open":
            self._link.kept_alive.add(self)

    async def _open(self, keep_alive: bool = False) -> Self:
        if self._state == "new":
            self._renew_at = monotonic() + self._ttl_s / RENEWALS_PER_TTL
            pending = self._link.call("reserve", self._request)
            try:
                answer = await pending
            except CancelledError:
                self._link.free_unclaimed(pending)
                raise
            self.id = answer.reservation_id
            self.held_quota = answer.held_quota
            self.available_quota = answer.available_quota
            self.max_output_tokens = answer.max_output_tokens
            self.waived_reason = answer.waived_reason
            self._state = "open"
        if keep_alive:
            self.keep_alive()
        return self

    async def _commit(
        self, used: Used, *, model: str = "", group: str = "", tags: Tags = None, itemise: bool = False
    ) -> Receipt | None:
        """Books the usage, by Charge if the hold was released. None means that it is still being retried."""
        before = self._state
        if before == "new":
            raise RuntimeError("nothing was reserved: `await` the call to reserve(), or use it in `async with`")
        if before == "released" and self._request:  # A resumed reservation knows no account to charge.
            verb, request = "charge", self._late_charge(used, model, group, tags, itemise).SerializeToString()
        elif type(used) is Usage and not (model or group or tags or itemise):
            verb, request = "commit", CommitRequest(reservation_id=self.id, usage=used).SerializeToString()
        else:
            terms = {"model": model, "group": group, "tags": tags, "itemise": itemise, **used_field(used)}
            verb, request = "commit", CommitRequest(reservation_id=self.id, **terms).SerializeToString()
        if before in _UNSETTLED:
            self._state = "committed"
            self._link.kept_alive.discard(self)
        try:
            receipt: Receipt | None = await self._link.call(verb, request)
        except Refusal as refusal:
            # A sound Commit can be sent again once its price or token is put right, unless the block releases it.
            owed = before == "open" and not isinstance(refusal, InvalidRequest)
            self._state, self._recorded = "owed" if owed else before, None
            raise
        self.receipt = receipt
        return receipt

    def _late_charge(self, used: Used, model: str, group: str, tags: Tags, itemise: bool) -> quota_pb2.ChargeRequest:
        reserved = ReserveRequest.FromString(self._request)
        return quota_pb2.ChargeRequest(
            request_id=f"{reserved.request_id}-late",
            account=reserved.account,
            model=model or self.model,
            group=group or self._group or reserved.group,
            tags={**reserved.tags, **(tags or {})},
            itemise=itemise,
            **used_field(used),
        )

    async def _release(self) -> None:
        """Frees the hold. It does nothing once the reservation is settled."""
        if self._state in _UNSETTLED:
            self._state = "released"
            self._link.kept_alive.discard(self)
            await self._link.call("release", quota_pb2.ReleaseRequest(reservation_id=self.id).SerializeToString())

    async def _extend(
        self, *, estimate: Usage | None = None, model: str = "", group: str = "", ttl_s: float | None = None
    ) -> None:
        """Sets a larger total estimate, a later expiry, or another model or group. A refusal changes nothing."""
        ttl = None if ttl_s is None else _duration(ttl_s)
        request = quota_pb2.ExtendRequest(reservation_id=self.id, estimate=estimate, ttl=ttl, model=model, group=group)
        answer = await self._link.call("extend", request.SerializeToString())
        self.held_quota, self.available_quota = answer.held_quota, answer.available_quota
        self._model, self._group = model or self._model, group or self._group
        if estimate:
            self.max_output_tokens = estimate.output_tokens

    async def _renew(self, sender: Sender) -> None:
        self._renew_at = monotonic() + self._ttl_s / RENEWALS_PER_TTL
        request = quota_pb2.ExtendRequest(reservation_id=self.id, ttl=_duration(self._ttl_s))
        try:
            with contextlib.suppress(Unavailable):
                await sender.call("extend", request.SerializeToString())
        except Refusal as refusal:
            self._link.kept_alive.discard(self)
            if self._state == "open":
                log.warning("reservation %s is no longer extended, but can be committed: %r", self.id, str(refusal))

    async def _leave(self, failed: bool) -> None:
        """The end of a `with` block. A failure to settle never hides the block's own exception."""
        try:
            if self._recorded is not None and self._state != "committed":
                await self._commit(self._recorded)
            elif self._state == "open" and not failed:
                log.warning("reservation %s was given no usage, so it is released and nothing is charged", self.id)
        except QuotadError:
            if not failed:
                raise
        finally:
            if self._state == "open":
                with contextlib.suppress(QuotadError):
                    await self._release()


class AsyncReservation(Hold):
    """Made by `async with client.reserve(…)`, or by awaiting it."""

    commit = Hold._commit
    release = Hold._release
    extend = Hold._extend

    def __await__(self) -> Generator[Any, None, Self]:
        return self._open().__await__()

    def __aenter__(self) -> Coroutine[Any, Any, Self]:
        return self._open(keep_alive=True)

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._state != "committed":
            await self._leave(kind is not None)


class Calls:
    """What both clients can do."""

    _link_type = Link

    def __init__(
        self,
        addresses: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        token_file: str | Path | None = None,
        tls: Tls | None = None,
        timeout_s: float = 10,
    ) -> None:
        """What is not given comes from the environment. Nothing connects until the first call."""
        self._link = self._link_type(Endpoints(addresses, token, token_file, tls, timeout_s))

    def _reserve(
        self,
        account: str,
        model: str,
        *,
        max_output_tokens: int,
        input_tokens: int = 0,
        estimate: Usage | None = None,
        fit_output: bool = False,
        group: str = "",
        tags: Tags = None,
        ttl_s: float = DEFAULT_TTL_S,
    ) -> AsyncReservation:
        """Holds the price of the input and the output limit. `estimate` adds other counts, such as images."""
        if max_output_tokens is None:  # Protobuf would read it as 0, and nothing would cap the spending.
            raise TypeError("max_output_tokens must be the limit that is sent to the provider")
        request = ReserveRequest()  # Setting fields takes half the time of passing them.
        counts = request.estimate
        if estimate is not None:
            counts.CopyFrom(estimate)
        try:
            request.request_id, request.account, request.model = urandom(16).hex(), account, model
            counts.output_tokens = max_output_tokens
            if input_tokens:
                counts.input_tokens = input_tokens
            if fit_output or group or tags:
                request.MergeFrom(ReserveRequest(fit_output=fit_output, group=group, tags=tags))
        except TypeError as error:  # Protobuf's message names no field.
            given = f"{account=}, {model=}, {group=}, {tags=}, {input_tokens=}, {max_output_tokens=}"
            raise TypeError(f"names and tags must be str, and counts int: {given}") from error
        return AsyncReservation(self._link, request.SerializeToString() + _ttl_field(ttl_s), ttl_s)

    def _resume(self, reservation_id: str) -> AsyncReservation:
        """A reservation that was made elsewhere, to commit, release or extend. It makes no call."""
        reservation = AsyncReservation(self._link, b"", DEFAULT_TTL_S)
        reservation.id, reservation._state = reservation_id, "open"
        return reservation

    async def _charge(
        self,
        account: str,
        used: Used | FlatAmount,
        *,
        model: str = "",
        group: str = "",
        request_id: str = "",
        tags: Tags = None,
        itemise: bool = False,
    ) -> ChargeResponse | None:
        """Books usage, or a flat amount, that had no hold. None means that it is still being retried."""
        field: dict[str, Any] = {"flat": used} if isinstance(used, FlatAmount) else used_field(used)
        request = quota_pb2.ChargeRequest(
            request_id=request_id or urandom(16).hex(),
            account=account,
            model=model,
            group=group,
            tags=tags,
            itemise=itemise,
            **field,
        )
        receipt: ChargeResponse | None = await self._link.call("charge", request.SerializeToString())
        return receipt

    async def _quote(
        self, model: str, used: Used, *, account: str = "", group: str = "", price_version: int = 0
    ) -> quota_pb2.QuoteResponse:
        """Prices usage and changes nothing."""
        request = quota_pb2.QuoteRequest(
            model=model, account=account, group=group, price_version=price_version, **used_field(used)
        )
        quote: quota_pb2.QuoteResponse = await self._link.call("quote", request.SerializeToString())
        return quote

    async def _balance(self, account: str, *, model: str = "", group: str = "") -> quota_pb2.GetBalanceResponse:
        """What the account has, holds and can spend."""
        request = quota_pb2.GetBalanceRequest(account=account, model=model, group=group)
        balance: quota_pb2.GetBalanceResponse = await self._link.call("get_balance", request.SerializeToString())
        return balance

    async def _resend(self, operation: quota_pb2.Operation) -> Receipt | None:
        """Sends a Commit or Charge that `Undelivered` or the log reported."""
        verb = operation.WhichOneof("request")
        if verb not in ("commit", "charge"):
            raise ValueError("only a Commit or a Charge can be resent")
        receipt: Receipt | None = await self._link.call(verb, getattr(operation, verb).SerializeToString())
        return receipt

    async def _close(self) -> None:
        """Waits up to the timeout for what is being retried, and raises Undelivered for any charge that is left."""
        await self._link.close()


class AsyncClient(Calls):
    """The client for asyncio. Share one between all the tasks of a loop, so that their calls merge."""

    reserve = Calls._reserve
    resume = Calls._resume
    charge = Calls._charge
    quote = Calls._quote
    balance = Calls._balance
    resend = Calls._resend
    close = Calls._close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


@functools.lru_cache(64)
def _ttl_field(ttl_s: float) -> bytes:
    """Serialised messages merge when they are joined."""
    return ReserveRequest(ttl=_duration(ttl_s)).SerializeToString()


def _duration(seconds: float) -> Duration:
    if not 0 < seconds < math.inf:
        raise ValueError("ttl_s must be above zero, and finite")
    duration = Duration()
    duration.FromMilliseconds(max(1, round(seconds * 1000)))
    return duration
