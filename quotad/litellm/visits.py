"""Follows each request through the proxy, so that one that misses LiteLLM's pre-call hook cannot reach a provider."""

import re
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from quotad.litellm import refusals

if TYPE_CHECKING:
    from quotad.litellm.bill import Bill

# Chat with a priority skips the hook here, and works as well on the usual route.
_QUEUE = "/queue/chat/completions"
# These run no hook at all, and nor do some WebSockets.
_UNHOOKED = re.compile(r"(/[^/]+(?=/v1/))?(/v1)?/(assistants|threads)(/|$)")
# These always come to the hook. A model that is called before then is a guardrail's or a router's, and the operator's.
_HOOKED = re.compile(r"/(completions|responses|messages|embeddings|rerank|moderations|(audio|images)/\w+)$")
_HOOKED_SOCKETS = ("/realtime", "/responses")
_OPERATOR_ROLES = ("platform_admin", "platform_viewer")


@dataclass
class Visit:
    scope: dict[str, Any]
    admitted: bool
    """Whether it may call a model: it has a bill, is free, or is sure to be asked."""
    bill: "Bill | None" = None

    def may_call_a_model(self) -> bool:
        roles = getattr(self.scope.get("state", {}).get("principal"), "roles", ())
        return self.admitted or any(role in _OPERATOR_ROLES for role in roles)


current: ContextVar[Visit | None] = ContextVar("quotad_visit", default=None)


def watch(router: Any, free_paths: Collection[str]) -> None:
    """Wraps the proxy's router, since LiteLLM loads its callbacks too late for them to add a middleware."""
    inner = getattr(router.middleware_stack, "__wrapped__", router.middleware_stack)

    async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return await inner(scope, receive, send)  # type: ignore[no-any-return]
        if scope["path"].endswith(_QUEUE):
            scope["path"] = scope["path"].removesuffix(_QUEUE) + _QUEUE.removeprefix("/queue")
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_free = path.startswith(tuple(free_paths))
        if scope["type"] == "websocket" and not (is_free or path.endswith(_HOOKED_SOCKETS)):
            return await send({"type": "websocket.close"})  # type: ignore[no-any-return]
        if _UNHOOKED.match(path) and not is_free:
            raise refusals.invalid(f"this proxy cannot bill calls to {path[:100]}")
        # A connection's later requests start from this one's context, so each sets its own.
        current.set(Visit(scope, is_free or bool(_HOOKED.search(path))))
        await inner(scope, receive, send)

    serve.__wrapped__ = inner  # type: ignore[attr-defined]
    router.middleware_stack = serve
