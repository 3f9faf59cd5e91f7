"""`quotad quote`."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from quotad.cli._admin import admin_channel
from quotad.cli._itemisation import render_itemisation
from quotad.cli._options import Command, data_option, json_option, option
from quotad.cli._output import plain, print_json
from quotad.cli._price_books import (
    as_cli_errors,
    chosen_source,
    daemon_origin,
    prices_option,
    prices_were_typed,
    version_option,
)

if TYPE_CHECKING:
    from quotad.v1.itemisation_pb2 import Itemisation
    from quotad.v1.usage_pb2 import Usage

_MAX_PROVIDER_USAGE_BYTES = 64 << 20
_NOTES = {
    "clamped": "the provider's counts contradict each other, and were cut down to fit",
    "fallback": "the book has no price for the tier, an option or a kind of token, so another stood in",
    "empty": "the provider's counts are all 0",
    "unbilled": "the provider reports {field}, which quotad does not bill",
}
_TOKEN_FLAGS = {
    "input": "Text input tokens that were not cached.",
    "cache-read": "Tokens read from the cache.",
    "cache-write": "Tokens written to a five-minute cache.",
    "cache-write-1h": "Tokens written to a one-hour cache.",
    "output": "Text output tokens.",
    "reasoning": "Reasoning tokens, beyond --output.",
    "audio-input": "Audio input tokens that were not cached.",
    "cached-audio": "Audio tokens read from the cache.",
    "audio-output": "Audio output tokens.",
    "image-input": "Image input tokens that were not cached.",
    "cached-image": "Image tokens read from the cache.",
    "image-output": "Image output tokens.",
}


def _token_options(command: Command) -> Command:
    for flag, text in reversed(_TOKEN_FLAGS.items()):
        field = f"{flag.replace('-', '_')}_tokens"
        command = option(f"--{flag}", field, type=int, metavar="N", help=text)(command)
    return command


@click.command()
@click.argument("model")
@_token_options
@option("--calls", type=int, metavar="N", help="Calls or images, for a price per call.")
@option("--seconds", metavar="S", help="The length of each call's video or audio, for a price per second.")
@option("--characters", type=int, metavar="N", help="Characters of input, as for speech.")
@option("--pixels", type=int, metavar="N", help="The width times the height of each image.")
@option("--option", "options", multiple=True, metavar="NAME=VALUE", help="A priced choice, such as resolution=720p.")
@option("--tool", "tools", multiple=True, metavar="NAME=N", help="Calls of a provider's tool, such as web_search=2.")
@option("--multiplier", "multipliers", multiple=True, metavar="NAME=X", help="A factor, such as size=1.5.")
@option(
    "--service-tier", type=click.Choice(["priority", "flex", "batch", "ultrafast"]), help="If not the standard one."
)
@option("--provider-usage", type=click.File("rb"), metavar="FILE", help="A provider's JSON, in place of all the above.")
@option("--usage-format", metavar="API", help="The API of --provider-usage: openai_chat, anthropic, gemini...")
@option("--account", metavar="NAME", help="Price as for this account, with its group and negotiated ratios.")
@option("--group", default="", help="The group used. By default the account's, or else `default`.")
@option("--account-group", default="", metavar="GROUP", help="The account's own group, for group-for-group ratios.")
@option("--at", metavar="TIME", help="Price as at this ISO 8601 time, not now.")
@prices_option
@version_option
@data_option
@json_option
def quote(
    model: str,
    provider_usage: BinaryIO | None,
    usage_format: str | None,
    account: str | None,
    group: str,
    account_group: str,
    at: str | None,
    prices: Path | None,
    price_version: int | None,
    data: Path,
    as_json: bool,
    **used: Any,
) -> None:
    """Show what a request to MODEL costs, line by line. Nothing is charged.

    It uses the prices of the daemon that is running on --data, or else the defaults.

    \b
      quotad quote gpt-4o --input 1200 --cache-read 3000 --output 350
      quotad quote gpt-4o --input 1200 --account alice
      quotad quote claude-sonnet-4-5 --provider-usage reply.json --usage-format anthropic
    """
    from quotad.journal.v1.journal_pb2 import MARK_FALLBACK
    from quotad.pricing import PriceBook
    from quotad.pricing.book import Book
    from quotad.pricing.marks import mark_names

    used = {name: value for name, value in used.items() if value not in (None, ())}
    if provider_usage and used:
        raise click.UsageError("give --provider-usage or counts, not both")
    if account and (account_group or at or prices_were_typed()):
        raise click.UsageError("--account asks the daemon, so leave out --account-group, --at and --prices")
    with as_cli_errors():
        usage, marks = _read_provider_usage(provider_usage, usage_format) if provider_usage else (_usage(used), 0)
        if account:
            itemisation, fell_back = _ask_daemon(data, account, model, group, usage, price_version)
            origin = daemon_origin(data, itemisation.price_version)
        else:
            document, version, origin = chosen_source(prices, data, price_version)
            book = PriceBook(Book(document, version))
            itemisation = book.itemise(model, usage, group or "default", account_group=account_group, at=_instant(at))
            fell_back = book.falls_back(model, usage, at=_instant(at))
    names = mark_names(marks | MARK_FALLBACK * fell_back, usage.unbilled)
    for name, _, field in (mark.partition(":") for mark in names):
        click.echo(f"Note: {_NOTES[name].format(field=field)}.", err=True)
    if as_json:
        print_json(plain(itemisation) | {"source": origin, "marks": names})
    else:
        click.echo(f"{render_itemisation(itemisation)}\nPrices: {origin}")


def _ask_daemon(
    data: Path, account: str, model: str, group: str, usage: "Usage", version: int | None
) -> tuple["Itemisation", bool]:
    from quotad.v1.quota_pb2 import QuoteRequest
    from quotad.v1.quota_pb2_grpc import QuotaServiceStub

    request = QuoteRequest(account=account, model=model, group=group, usage=usage, price_version=version or 0)
    with admin_channel(data) as channel:
        reply = QuotaServiceStub(channel).Quote(request)
    return reply.itemisation, "fallback" in reply.marks


def _usage(used: dict[str, Any]) -> "Usage":
    from quotad.v1.usage_pb2 import ServiceTier, Usage

    seconds, tier = used.pop("seconds", None), used.pop("service_tier", "unspecified")
    tools, multipliers = _named(used.pop("tools", ()), "--tool"), _named(used.pop("multipliers", ()), "--multiplier")
    options = _named(used.pop("options", ()), "--option")
    usage = Usage(
        **{field: _count(str(count), field) for field, count in used.items()},  # type: ignore[arg-type]
        tool_calls={tool: _count(count, f"--tool {tool}") for tool, count in tools.items()},
        multipliers=multipliers,
        options=options,
        service_tier=ServiceTier.Value(f"SERVICE_TIER_{tier.upper()}"),
    )
    if seconds is not None:
        if not (match := re.fullmatch(r"([0-9]{1,11})(?:\.([0-9]{0,9}))?", seconds)):
            raise ValueError(f"--seconds: {seconds!r} is not a length such as 8 or 2.5")
        usage.duration.seconds, usage.duration.nanos = int(match[1]), int((match[2] or "").ljust(9, "0"))
    return usage


def _count(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) >= 2**63:
        raise ValueError(f"{what}: {text!r} is not a whole number from 0 to 2^63 - 1")
    return int(text)


def _named(pairs: tuple[str, ...], flag: str) -> dict[str, str]:
    values = {name: value for name, _, value in (pair.partition("=") for pair in pairs) if value}
    if len(values) < len(pairs):
        raise ValueError(f"{flag} takes NAME=VALUE, once for each name")
    return values


def _read_provider_usage(file: BinaryIO, api: str | None) -> tuple["Usage", int]:
    from quotad.pricing.providers.reader import read_marked_usage
    from quotad.v1.provider_usage_pb2 import UsageFormat

    formats = {name.removeprefix("USAGE_FORMAT_").lower(): number for name, number in UsageFormat.items() if number}
    if api not in formats:
        raise ValueError(f"--provider-usage needs --usage-format, one of {', '.join(formats)}")
    content = file.read(_MAX_PROVIDER_USAGE_BYTES + 1)
    return read_marked_usage(formats[api], content.decode(json.detect_encoding(content)))


def _instant(text: str | None) -> datetime | None:
    if text is None:
        return None
    instant = datetime.fromisoformat(text)
    if instant.tzinfo is None or not 1970 <= instant.year < 9999:
        raise ValueError(f"--at: {text!r} is not a time since 1970 with an offset, such as 2027-01-31T08:00:00Z")
    return instant
