"""Converts the prices of a file into the ledger's currency."""

from dataclasses import replace

from msgspec import structs

from quotad.currency import DOLLARS, Currency, Exchange, NoRate
from quotad.importers.prices.draft import Draft, PriceFileError, quoted
from quotad.pricing.decimals import bounded_text, product
from quotad.pricing.defaults import TOOL_PRICES
from quotad.pricing.schema import Model, Numbers


def converted(draft: Draft, into: Exchange) -> Draft:
    """The result's `rates` are all that apply to it."""
    own = Currency(into.code or draft.currency or DOLLARS)
    try:
        stated = own.with_rates([*draft.rates.items(), *into.given])
    except ValueError as error:
        raise PriceFileError(str(error)) from None
    ledger = Currency(own.code, {**into.recorded, **stated.rates})
    result = replace(draft, currency=own.code, rates=dict(ledger.rates), currencies={}, remarks=dict(draft.remarks))

    def rate(*place: str) -> str:
        """Of the innermost entry that states a currency."""
        codes = (draft.currencies.get(place[:depth]) for depth in (4, 2))
        code = next(filter(None, codes), draft.currency or own.code)
        try:
            worth = ledger.rate_of(code)
        except NoRate as error:
            raise PriceFileError(f"its prices are in {code}, but {error}. Give one: --rate {code}=NUMBER") from None
        if code != own.code:
            result.remarks[f"prices in {code} are converted at 1 {code} = {worth} {own.code}"] = []
        return worth

    def models(listed: dict[str, Model], *place: str) -> dict[str, Model]:
        return {
            name: model if model.alias else _model_at(name, model, rate(*place, "models", name))
            for name, model in listed.items()
        }

    result.models = models(draft.models)
    result.tools = draft.tools and _numbers_at(draft.tools, rate())
    result.channels = draft.channels and {
        name: structs.replace(
            channel,
            models=models(channel.models, "channels", name),
            tools=channel.tools and _numbers_at(channel.tools, rate("channels", name)),
        )
        for name, channel in draft.channels.items()
    }
    return result


def default_tools(draft: Draft) -> Numbers:
    """For a converted draft. They are in dollars, so with no rate for those there are none."""
    try:
        return _numbers_at(TOOL_PRICES, Currency(draft.currency, draft.rates).rate_of(DOLLARS))
    except NoRate:
        return {}


def _numbers_at(numbers: Numbers, rate: str, only: str = "") -> Numbers:
    try:
        return {key: bounded_text(product(text, rate)) if only in ("", key) else text for key, text in numbers.items()}
    except ValueError as error:
        raise PriceFileError(f"at a rate of {rate}, {error}") from None


def _model_at(name: str, model: Model, rate: str) -> Model:
    if rate == "1":
        return model
    try:
        return structs.replace(
            model,
            ratios=_numbers_at(model.ratios, rate, only="model"),  # The others are relative to it.
            prices=_numbers_at(model.prices, rate),
            rules=tuple(structs.replace(rule, prices=_numbers_at(rule.prices, rate)) for rule in model.rules),
            tools=_numbers_at(model.tools, rate),
            bounds=_numbers_at(model.bounds, rate, only="minimum_charge"),
        )
    except PriceFileError as error:
        raise PriceFileError(f"model {quoted(name)}: {error}") from None
