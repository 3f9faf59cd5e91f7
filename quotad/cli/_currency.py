"""The currency in which a command reads and shows amounts. The daemon is asked only if one of them needs it."""

from collections.abc import Callable
from typing import Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._options import Command, option
from quotad.currency import Currency, currency_code

Rates = tuple[tuple[str, str], ...]

_KEY = "quotad.currency"


def ledger_currency() -> Currency:
    context = click.get_current_context(silent=True)
    if context is None:
        return Currency()
    if _KEY not in context.meta:
        use_currency(_ask_daemon(context) if "data" in context.params else Currency())
    currency: Currency = context.meta[_KEY]
    return currency


def use_currency(currency: Currency) -> None:
    """For a command that has it from a price book."""
    click.get_current_context().meta[_KEY] = currency


def _ask_daemon(context: click.Context) -> Currency:
    import grpc

    from quotad.v1.currency_pb2 import GetCurrencyRequest

    with admin_service(context.params["data"]) as admin:
        try:
            reply = admin.GetCurrency(GetCurrencyRequest())
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:  # It has yet to be upgraded, and so is in dollars.
                return Currency()
            raise
    return Currency(reply.currency, dict(reply.rates))


def currency_option(of: str, help: str) -> Callable[[Command], Command]:
    return option("--currency", of=of, metavar="CODE", callback=_read_code, help=help)


def rate_option(of: str) -> Callable[[Command], Command]:
    help = "What one unit of another currency is worth in the ledger's, as in usd=7.1. Repeat it for more."
    return option("--rate", "rates", of=of, multiple=True, metavar="CODE=NUMBER", callback=_read_rates, help=help)


def _read_code(context: click.Context, parameter: Any, text: str | None) -> str:
    try:
        return "" if text is None else currency_code(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _read_rates(context: click.Context, parameter: Any, texts: tuple[str, ...]) -> Rates:
    rates = {code.upper(): worth for code, equals, worth in (text.partition("=") for text in texts) if equals}
    if len(rates) < len(texts):
        raise click.BadParameter("give CODE=NUMBER, once for each currency")
    return tuple(rates.items())
