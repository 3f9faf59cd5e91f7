"""One request to the proxy, from its hold to its charge. LiteLLM's hooks may come twice, late or never."""

import contextlib
from typing import Any

from quotad.client import AsyncClient, AsyncReservation, InsufficientQuota, OutOfQuota, QuotadError
from quotad.client.usage import Used
from quotad.litellm import routes


class Bill:
    reservation: AsyncReservation

    def __init__(
        self, client: AsyncClient, account: str, call_type: str, request: dict[str, Any], default_output_tokens: int
    ) -> None:
        self.call_type = call_type
        self.route = routes.ROUTES[call_type]
        self.readers = 1  # The task that serves the request, and a stream while it is read.
        self.streamed_chunks = 0
        self.charged = False
        self._client = client
        self._account = account
        self._tags = {"litellm_call_id": str(request.get("litellm_call_id", ""))[:64]}
        self._input_tokens = routes.input_tokens(request)
        self._answers = routes.answers_in(request)
        stated = routes.output_limit(request, self.route)
        self.states_limit = stated is not None
        self._wanted_tokens = (stated or default_output_tokens) if self.route.limit_fields else 0

    @property
    def output_limit(self) -> int:
        """For each answer."""
        return self.reservation.max_output_tokens // self._answers

    async def reserve(self, model: str) -> None:
        self.reservation = await self._client.reserve(
            self._account,
            model,
            input_tokens=self._input_tokens,
            max_output_tokens=self._wanted_tokens * self._answers,
            fit_output=self._wanted_tokens > 0,
            tags=self._tags,
        )
        if self._wanted_tokens and not self.output_limit:
            await self.release()
            message = f"account {self._account} cannot afford {self._answers} answers"
            raise InsufficientQuota(message, "INSUFFICIENT_QUOTA")
        self.reservation.keep_alive()

    async def switch_to(self, model: str) -> None:
        """Before each attempt, since a fallback may cost more, or not be allowed."""
        if self.reservation.is_open:
            if model == self.reservation.model:
                return
            with contextlib.suppress(OutOfQuota):
                return await self.reservation.extend(model=model)
            await self.release()  # Only a Reserve can fit the output to what is left.
        await self.reserve(model)

    async def charge(self, response: Any) -> None:
        """The first report of usage counts."""
        if not self.charged:
            self.charged = True
            used, tags = self._usage_in(response)
            with contextlib.suppress(QuotadError):  # The SDK has logged it, and the caller has its answer.
                await self.reservation.commit(used, tags=tags)
            await self.release()

    async def charge_answer(self, model: str, response: Any) -> None:
        """Every answer from a provider counts: LiteLLM may ask for another, as after a guardrail or a tool call."""
        if not self.charged and model == self.reservation.model:
            return await self.charge(response)
        self.charged = True
        used, tags = self._usage_in(response)
        with contextlib.suppress(QuotadError):
            await self._client.charge(self._account, used, model=model, tags=self._tags | tags)
        await self.release()

    async def waive(self) -> None:
        """For an answer that no provider was asked for."""
        self.charged = True
        await self.release()

    async def release(self) -> None:
        if self.reservation.is_open:
            with contextlib.suppress(QuotadError):
                await self.reservation.release()

    async def close(self) -> None:
        """For a request that ended with no word from LiteLLM."""
        if self.streamed_chunks and self.reservation.is_open:
            await self.charge(None)
        await self.release()

    def _usage_in(self, response: Any) -> tuple[Used, dict[str, str]]:
        if reported := routes.reported_usage(response, self.route):
            return reported, {}
        guess = routes.guessed_usage(self._input_tokens, response)
        guess.output_tokens = max(guess.output_tokens, self.streamed_chunks)
        return guess, {"usage": "estimated"}
