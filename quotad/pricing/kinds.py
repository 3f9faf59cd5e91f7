"""The kinds of token. To add one, add its field to Usage and a row here: the build derives the compiled lists.

The build reads this file before anything is compiled, so it imports nothing of quotad.
"""

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    name: str
    """A field of Usage, less "_tokens"."""
    total: Literal["input", "cache_read", "cache_write", "output"]
    """The count of UsageTotals that it adds to."""
    fallbacks: tuple[str, ...] = ()
    """With no price of its own, it takes that of the first of these that has one."""


# In the order of an itemisation, with input before output.
KINDS = (
    Kind("input", "input"),
    Kind("cache_read", "cache_read", ("input",)),
    Kind("cache_write", "cache_write", ("input",)),
    Kind("cache_write_1h", "cache_write", ("input",)),
    Kind("audio_input", "input", ("input",)),
    Kind("cached_audio", "cache_read", ("audio_input", "cache_read", "input")),
    Kind("image_input", "input", ("input",)),
    Kind("cached_image", "cache_read", ("image_input", "cache_read", "input")),
    Kind("output", "output"),
    Kind("reasoning", "output", ("output",)),
    Kind("audio_output", "output", ("output",)),
    Kind("image_output", "output", ("output",)),
)
# The usual request has only these, and the kernel has a short way for it.
TEXT_KINDS = ("input", "cache_read", "cache_write", "output")

TOKEN_KINDS = tuple(kind.name for kind in KINDS)
INPUT_KINDS = tuple(kind.name for kind in KINDS if kind.total != "output")
OUTPUT_KINDS = tuple(kind.name for kind in KINDS if kind.total == "output")
# Providers bill these as text unless they say otherwise, so a fallback price for them is no guess.
BILLED_AS_TEXT = ("reasoning", "image_input", "cached_image")
FALLBACKS = {kind.name: kind.fallbacks for kind in KINDS if kind.fallbacks}
# What each cached kind would have been with no cache.
UNCACHED = {kind.name: kind.fallbacks[0] for kind in KINDS if kind.total.startswith("cache")}
# The fields of Usage that each count of UsageTotals adds up.
TOKEN_TOTALS = {
    f"{total}_tokens": tuple(f"{kind.name}_tokens" for kind in KINDS if kind.total == total)
    for total in dict.fromkeys(kind.total for kind in KINDS)
}
