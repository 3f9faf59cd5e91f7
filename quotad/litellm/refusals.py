"""Refusals as OpenAI's errors."""

import logging
import math

from litellm.proxy._types import ProxyException

from quotad import client

log = logging.getLogger("quotad.litellm")


def invalid(message: str, code: str = "invalid_request", status: int = 400) -> Exception:
    return _error(status, "invalid_request_error", code, message)


def as_openai_error(error: client.QuotadError) -> Exception:
    code = error.reason.lower()
    if isinstance(error, client.OutOfQuota):
        return _error(429, "insufficient_quota", code, str(error), {"x-should-retry": "false"})
    if isinstance(error, client.RateLimited):
        wait = error.retry_after_s
        headers = {"retry-after": str(math.ceil(wait))} if wait else {"x-should-retry": "false"}
        return _error(429, "rate_limit_error", code, str(error), headers)
    if isinstance(error, client.NotAllowed) or error.reason == "UNKNOWN_ACCOUNT":
        return _error(403, "permission_error", code, str(error))
    if isinstance(error, client.NotFound | client.InvalidRequest):
        return invalid(str(error), code, 404 if error.reason == "UNKNOWN_MODEL" else 400)
    # The cause is for the operator: it names the daemon's addresses.
    log.error("a request was turned away because quotad cannot be used: %r", str(error))
    return _error(503, "service_unavailable", "billing_unavailable", "billing is unavailable, try again later")


def _error(status: int, kind: str, code: str, message: str, headers: dict[str, str] | None = None) -> Exception:
    """LiteLLM puts the status in the body's `code`, so the reason goes in a header."""
    error: Exception = ProxyException(
        message, kind, None, status, {"x-quotad-reason": code, **(headers or {})}, openai_code=code
    )
    vars(error)["status_code"] = status  # The audio routes look for it here.
    return error
