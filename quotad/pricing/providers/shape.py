"""What the typed shapes of all the formats share."""

from typing import Annotated, Any

import msgspec

MAX_COUNT = 10**12
# With MAX_COUNT, this keeps every sum of counts within 64 bits.
MAX_JSON_BYTES = 64 << 20

Count = Annotated[int, msgspec.Meta(ge=-MAX_COUNT, le=MAX_COUNT)] | None


class Shape(msgspec.Struct, gc=False):
    """The fields of a JSON object that bear on the bill. All others are skipped.

    In a shape that has counts, or a class attribute `free`, any other number is reported as unbilled. `free` names the
    fields that cost nothing, or are billed within another count.
    """


class StatesCost(Shape):
    """Usage that may come with its cost. These take any value, so that an odd one cannot refuse the charge."""

    cost: Any = None
    cost_details: Any = None
    cost_in_usd_ticks: Any = None
    is_byok: Any = None


class CamelShape(Shape, rename="camel"):
    """A shape whose JSON names are in camelCase."""


class Unreadable(ValueError):
    """Well-formed JSON that does not say what was used."""


def decoder_of(shape: Any) -> Any:
    # Not strict, because SDKs and protobuf's JSON write counts as 12.0 or "12".
    return msgspec.json.Decoder(shape, strict=False).decode
