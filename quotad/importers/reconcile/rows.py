"""A row of new-api's log, and the usage that it records."""

import functools
import re
from decimal import Decimal
from typing import Annotated, Any

import msgspec

from quotad.importers.prices import newapi_code
from quotad.importers.prices.draft import quoted
from quotad.pricing.decimals import ONE, ZERO, parse_ratio
from quotad.pricing.providers.reader import read_usage
from quotad.pricing.providers.shape import MAX_COUNT
from quotad.v1.provider_usage_pb2 import USAGE_FORMAT_OPENAI_CHAT
from quotad.v1.usage_pb2 import Usage

CONSUMPTION = 2

Count = Annotated[int, msgspec.Meta(ge=-MAX_COUNT, le=MAX_COUNT)]

_WHOLE_NUMBERS = ("id", "type", "created_at", "prompt_tokens", "completion_tokens", "quota")
_FORMATTED = re.compile(r"(-?[0-9]+(?:[,' \u00a0\u202f\u2019][0-9]{3})*)(?:\.0+|,00?)?")
_AMBIGUOUS = re.compile(r"-?[0-9]{1,3}\.[0-9]{3}")
# The size, quality and count of images, and the factors of a video, are only in the row's description.
_IMAGE_OPTIONS = {"size": re.compile(r"大小 ([\w*]{1,40})"), "quality": re.compile(r"品质 (\w{1,40})")}
_IMAGE_COUNT = re.compile(r"生成数量 ([0-9]{1,6})")
_TASK_FACTOR = re.compile(r"\b([A-Za-z][\w-]{0,60}): ([0-9]{1,6}\.[0-9]{2})\b")
_EXPECTED = {"int": "a whole number within range", "decimal": "a number", "str": "text", "bool": "true or false"}
_THIRDS = {"33": "333333", "67": "666667"}


@functools.lru_cache(maxsize=4096)
def _check_ratio(text: str) -> None:
    """Raises ValueError for a number that is unfit for exact arithmetic. new-api writes -1 for one that is unused."""
    if text not in ("-1", "-1.0"):
        parse_ratio(text)


class ToolFee(msgspec.Struct):
    name: str
    count: Count
    # Dollars per thousand calls.
    price: Decimal

    def __post_init__(self) -> None:
        _check_ratio(str(self.price))


class AdminInfo(msgspec.Struct):
    # Whether the response had no usage, so that new-api counted the tokens itself.
    local_count_tokens: bool = False


class Details(msgspec.Struct):
    """The `other` column: what new-api counted, and the ratios that it applied."""

    model_ratio: Decimal | None = None
    model_price: Decimal = -ONE
    group_ratio: Decimal | None = None
    user_group_ratio: Decimal = -ONE
    completion_ratio: Decimal = ONE
    expr_b64: str = ""
    claude: bool = False
    usage_semantic: str = ""
    cache_tokens: Count = 0
    cache_ratio: Decimal | None = None
    cache_creation_tokens: Count = 0
    cache_creation_tokens_5m: Count = 0
    cache_creation_tokens_1h: Count = 0
    cache_creation_ratio: Decimal | None = None
    cache_creation_ratio_5m: Decimal | None = None
    cache_creation_ratio_1h: Decimal | None = None
    image_input: Count = msgspec.field(default=0, name="image_output")
    image_ratio: Decimal | None = None
    image_cache_tokens: Count = 0
    image_output_tokens: Count = 0
    image_output_ratio: Decimal | None = None
    image_count: Count = 0
    # Rows of audio models.
    text_input: Count | None = None
    text_output: Count | None = None
    audio_input: Count = 0
    audio_output: Count = 0
    audio_ratio: Decimal | None = None
    audio_completion_ratio: Decimal | None = None
    # Gemini's audio, in dollars per million tokens.
    audio_input_token_count: Count = 0
    audio_input_price: Decimal | None = None
    tool_surcharges: list[ToolFee] | None = None
    web_search_call_count: Count = 0
    web_search_price: Decimal = ZERO
    file_search_call_count: Count = 0
    file_search_price: Decimal = ZERO
    image_generation_call_price: Decimal = ZERO
    is_task: bool = False
    pre_consumed_quota: Count | None = None
    violation_fee: bool = False
    admin_info: AdminInfo | None = None

    @property
    def prompt_excludes_cache(self) -> bool:
        return self.claude or self.usage_semantic == "anthropic"

    @property
    def cache_writes(self) -> int:
        return max(self.cache_creation_tokens, self.cache_creation_tokens_5m + self.cache_creation_tokens_1h)

    @property
    def is_audio(self) -> bool:
        return bool(self.audio_input or self.audio_output or self.text_input or self.text_output)

    @property
    def per_call(self) -> bool:
        return not self.expr_b64 and (self.model_price > 0 or (self.model_price == 0 and not self.model_ratio))

    def tool_fees(self) -> list[ToolFee]:
        fees = list(self.tool_surcharges or ())
        if self.web_search_call_count:
            name = "web_search" if self.prompt_excludes_cache else "web_search_preview"
            fees.append(ToolFee(name, self.web_search_call_count, self.web_search_price))
        if self.file_search_call_count:
            fees.append(ToolFee("file_search", self.file_search_call_count, self.file_search_price))
        if self.image_generation_call_price:
            fees.append(ToolFee("image_generation", 1, self.image_generation_call_price.scaleb(3)))
        return fees

    def __post_init__(self) -> None:
        for value in msgspec.structs.astuple(self):
            if type(value) is Decimal:
                _check_ratio(str(value))


class Row(msgspec.Struct):
    model_name: str
    prompt_tokens: Count
    completion_tokens: Count
    quota: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    other: str | dict[str, Any] | None
    id: int | str | None = None
    # Unix seconds, unless an export has rewritten it as milliseconds or as a date.
    created_at: Annotated[int, msgspec.Meta(ge=0, lt=10**14)] | str | None = None
    group: str | None = None
    content: str | None = None


_decode_details = msgspec.json.Decoder(Details | None, strict=False).decode


def is_consumption(fields: dict[str, Any]) -> bool:
    kind = fields.get("type", CONSUMPTION)
    if type(kind) is not int:
        raise ValueError(f"type is {quoted(kind)}, and must be new-api's number for it: a charge is {CONSUMPTION}")
    return kind == CONSUMPTION


def with_plain_numbers(fields: dict[str, Any]) -> dict[str, Any]:
    """Undoes what tables and spreadsheets do to whole numbers."""
    for name in _WHOLE_NUMBERS:
        value = fields.get(name)
        if type(value) is Decimal:
            value = fields[name] = str(value)
        if type(value) is not str:
            continue
        if value.isascii() and value.isdigit():
            fields[name] = int(value)
        elif _AMBIGUOUS.fullmatch(value):
            raise ValueError(f"{name} {quoted(value)} is ambiguous: save numbers without separators")
        elif formatted := _FORMATTED.fullmatch(value):
            fields[name] = int(re.sub(r"[^-0-9]", "", formatted[1]))
    return fields


def parse_row(fields: dict[str, Any]) -> tuple[Row, Details]:
    """Raises ValueError, which names the field."""
    try:
        row = msgspec.convert(fields, Row, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(_in_plain_words(error)) from None
    try:
        if isinstance(row.other, dict):
            return row, msgspec.convert(row.other, Details, strict=False)
        return row, _decode_details(row.other or "null") or Details()
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"other: {_in_plain_words(error)}") from None


def _in_plain_words(error: Exception) -> str:
    if missing := re.match(r"Object missing required field `(\w+)`", str(error)):
        return f"it has no {missing[1]}"
    if not (wrong := re.match(r"(?:Expected `(\w+)|Invalid (decimal)).* - at `\$\.(.+)`", str(error))):
        return str(error)
    return f"{wrong[3]} is not {_EXPECTED.get(wrong[1] or wrong[2], 'as new-api writes it')}"


def has_no_usage(row: Row, details: Details) -> bool:
    """True of a flat fee, and of a task's deposit or adjustment."""
    if details.violation_fee or details.pre_consumed_quota is not None:
        return True
    if details.is_task:
        return not details.per_call
    priced = details.model_ratio is not None or details.per_call or details.expr_b64
    return not (priced or row.prompt_tokens or row.completion_tokens)


def usage_of(row: Row, details: Details) -> Usage:
    """What Commit would be told. The counts are split as a provider's would be."""
    prompt = max(row.prompt_tokens, (details.text_input or 0) + details.audio_input)
    if details.prompt_excludes_cache:
        prompt += details.cache_tokens + details.cache_writes
    counts = {
        "prompt_tokens": prompt,
        "completion_tokens": max(row.completion_tokens, (details.text_output or 0) + details.audio_output),
        "prompt_tokens_details": {
            "cached_tokens": details.cache_tokens,
            "cache_write_tokens": details.cache_writes,
            "cache_creation_token_details": {"ephemeral_1h_input_tokens": details.cache_creation_tokens_1h},
            "audio_tokens": details.audio_input or details.audio_input_token_count,
            "image_tokens": max(details.image_input - details.image_cache_tokens, 0),
        },
        "completion_tokens_details": {
            "audio_tokens": details.audio_output,
            "image_tokens": details.image_output_tokens,
        },
    }
    usage, _ = read_usage(USAGE_FORMAT_OPENAI_CHAT, msgspec.json.encode(counts))
    if cached_images := min(details.image_cache_tokens, usage.cache_read_tokens):
        usage.cached_image_tokens += cached_images
        usage.cache_read_tokens -= cached_images
    for fee in details.tool_fees():
        if not is_search_models_fee(row, fee):
            usage.tool_calls[fee.name] += fee.count
    if content := row.content:
        if details.per_call and (images := _IMAGE_COUNT.search(content)):
            usage.calls = int(images[1])
        for option, pattern in _IMAGE_OPTIONS.items():
            if value := pattern.search(content):
                usage.options[option] = value[1]
    usage.calls = details.image_count or usage.calls
    return usage


def is_search_models_fee(row: Row, fee: ToolFee) -> bool:
    """new-api adds this fee by the model's name. No response tells of it, so only the book can."""
    return fee.name == newapi_code.SEARCH_MODEL_TOOL and newapi_code.always_searches(row.model_name)


def task_factors(row: Row, details: Details) -> dict[str, str]:
    """The description rounds each to two places. new-api's own factors for sizes are thirds, to six."""
    content = row.content if details.is_task and row.content else ""
    return {name: factor[:-2] + _THIRDS.get(factor[-2:], factor[-2:]) for name, factor in _TASK_FACTOR.findall(content)}
