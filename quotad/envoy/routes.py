"""What a request's method, path and headers say: that it is billed, that it is free, or that it may not pass."""

import re
from collections.abc import Iterable
from fnmatch import translate

from quotad.envoy.head import Head
from quotad.metering import apis
from quotad.metering.rejections import Rejection

BALANCE_PATH = "/quotad/balance"

# An upstream may take any other parameter for a field of the body, or for leave to omit the usage.
_BILLED_PARAMETERS = frozenset({"key", "alt", "beta", "api-version"})
# Each makes an upstream run another request than the one that was read, or hide its usage.
_REFUSED_HEADERS = frozenset(
    {"upgrade", "x-http-method-override", "x-http-method", "x-method-override", "x-goog-fieldmask"}
)
# An Envoy that trusts the caller would call the provider again, or cut it off and answer with a free error.
_REFUSED_HEADERS |= {
    "x-envoy-retry-on",
    "x-envoy-retry-grpc-on",
    "x-envoy-hedge-on-per-try-timeout",
    "x-envoy-upstream-rq-timeout-ms",
    "x-envoy-upstream-rq-per-try-timeout-ms",
    "x-envoy-upstream-stream-duration-ms",
}
_PLAIN_PATH = re.compile(r"(?:/(?!\.\.?(?:/|$))[\w.:@~=,+-]+)*/?", re.ASCII)


class Routes:
    def __init__(self, free_routes: Iterable[str]) -> None:
        """Raises ValueError unless each is a method and a path, in which `*` matches any text."""
        patterns = []
        for route in free_routes:
            if not re.fullmatch(r"([A-Z]+|\*) /[^\s?\[]*", route):
                raise ValueError(f"--free takes a method and a path, such as 'GET /v1/files/*', and not {route!r}")
            patterns.append(translate(route))
        self._free = re.compile("|".join(patterns) or "(?!)")

    def billed_api(self, head: Head) -> tuple[apis.Api | None, str]:
        """With the model, if the path names one. No Api means that it is free."""
        method, path = head.only(":method"), head.path
        if refused := _REFUSED_HEADERS.intersection(head.values):
            raise Rejection(f"this gateway does not take the header {min(refused)}")
        api, model = apis.billed_api(path) if method == "POST" else (None, "")
        for name, text in head.parameters:
            if ";" in text or name.startswith(("$", "_")) or (api and name not in _BILLED_PARAMETERS):
                raise Rejection(f"this gateway does not take the query parameter {name[:64]!r}")
        if api:
            if head.only("content-encoding").lower() not in ("", "identity"):
                raise Rejection("this gateway does not take a compressed request")
            return api, model
        if method == "GET" and apis.lists_models(path):
            return None, ""
        if _PLAIN_PATH.fullmatch(path) and self._free.match(f"{method} {path}"):
            return None, ""
        raise Rejection(f"this gateway does not serve {method[:16]} {path[:200]}", "unbillable_route", 404)


def dialect_of(head: Head) -> apis.Dialect:
    if api := apis.billed_api(head.path)[0]:
        return api.dialect
    if "anthropic-version" in head.values or head.path.startswith("/v1/messages"):
        return "anthropic"
    is_google = "x-goog-api-key" in head.values or head.path.startswith(("/v1beta", "/v1alpha"))
    return "gemini" if is_google and "/openai/" not in head.path else "openai"
