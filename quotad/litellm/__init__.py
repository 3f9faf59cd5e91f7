"""The LiteLLM proxy plug-in, `quotad.litellm.billing`: see docs/integrate/litellm.md."""

from quotad.litellm.hooks import Billing

__all__ = ["Billing"]


def __getattr__(name: str) -> Billing:
    """`billing` is made when LiteLLM asks for it, so that importing Billing needs no settings."""
    if name != "billing":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Billing()
