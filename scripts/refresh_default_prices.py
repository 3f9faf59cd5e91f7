"""Rewrites quotad/pricing/default_prices.json from two independent tables, and corrections to them.

    .venv/bin/pip install --upgrade genai-prices
    .venv/bin/python -m scripts.refresh_default_prices model_prices_and_context_window.json

It fails, and writes nothing, if the tables differ on a price that default_prices/corrections.toml does not settle,
or if a correction there is no longer needed.
"""

import argparse
import importlib.metadata
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from quotad.importers.prices import litellm
from quotad.importers.prices.draft import parse_json
from quotad.importers.prices.files import read_file
from quotad.pricing import defaults, schema
from quotad.pricing.checks import check_model
from quotad.pricing.schema import Model, Numbers, Rule
from scripts.default_prices import genai
from scripts.default_prices.merging import merged, weekend_differences

CORRECTIONS = Path(__file__).with_name("default_prices") / "corrections.toml"
# What LiteLLM puts before the names of each maker's own API.
PREFIXES = {"google": "gemini/", "x-ai": "xai/", "moonshotai": "moonshot/", "voyageai": "voyage/"}
# LiteLLM gives each model a price for every maker's search tool.
OWNERS = {"google_search": "google", "web_search_preview": "openai"}


class Correction(msgspec.Struct, forbid_unknown_fields=True):
    models: str
    """A regular expression for whole names."""
    why: str
    source: str
    # The table to follow where the two differ on one of `kinds`.
    follow: Literal["genai-prices", "litellm", None] = None
    kinds: list[str] = []
    tools: Numbers = {}
    # Peak hours apply only on these weekdays in `zone`, and not on these dates.
    weekdays: tuple[str, ...] = ()
    zone: str = "UTC"
    except_dates: tuple[str, ...] = ()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="LiteLLM's model_prices_and_context_window.json")
    now = datetime.now(UTC)
    theirs = litellm.stated_models(parse_json(read_file(parser.parse_args().table).decode()))
    corrections = msgspec.toml.decode(CORRECTIONS.read_bytes(), type=dict[str, list[Correction]])["correction"]
    models, faults = build(genai.entries(now), theirs, corrections, now)
    if faults:
        raise SystemExit("\n".join(faults))
    write(models, now)


def build(
    entries: Iterable[genai.Entry], theirs: dict[str, Model], corrections: list[Correction], now: datetime
) -> tuple[dict[str, Model], list[str]]:
    """The book, and what must be settled before it can be used."""
    models: dict[str, Model] = {}
    faults, needed = [], set()
    for maker, names, ours in entries:
        for name in names:
            if name in models:
                continue
            fixes = [fix for fix in corrections if re.fullmatch(fix.models, name)]
            # A name that LiteLLM lacks follows the first of the model's fixed names that it has.
            other = next(_entries_of(theirs, maker, [name, *(n for n in names if "-latest" not in n)]), Model())
            other = replace(other, tools={t: fee for t, fee in other.tools.items() if OWNERS.get(t, maker) == maker})
            followed = (other, ours) if any(fix.follow == "litellm" for fix in fixes) else (ours, other)
            model, differences = merged(*followed, now)
            for fix in fixes:
                model = _corrected(model, fix)
                needed.update([fix.why] if fix.tools or fix.weekdays else [])
            for difference in (*differences, *weekend_differences(model, other, now)):
                settling = [fix.why for fix in fixes if fix.follow and difference.kind in fix.kinds]
                needed.update(settling)
                faults += [] if settling else [f"{name}: {difference}"]
            check_model(name, model)
            models[name] = Model(alias=names[0]) if models.get(names[0]) == model else model
    faults += [f"no longer needed: {fix.why}" for fix in corrections if fix.why not in needed]
    stale = [fix for fix in corrections if fix.except_dates and max(fix.except_dates) < str(now.year)]
    return models, faults + [f"no dates for {now.year}: {fix.why}" for fix in stale]


def _entries_of(theirs: dict[str, Model], maker: str, names: list[str]) -> Iterator[Model]:
    prefix = PREFIXES.get(maker, f"{maker}/")
    for name in names:
        yield from (theirs[key] for key in (prefix + name, prefix + name.lower(), name) if key in theirs)


def _corrected(model: Model, fix: Correction) -> Model:
    rules = list(model.rules)
    if fix.weekdays and any(rule.hours for rule in rules):
        rules = [_on_weekdays(rule, fix) for rule in rules]
        off_peak = [rule for rule in (*rules, Rule(prices=model.prices)) if not rule.hours]
        rules = [replace(rule, dates=fix.except_dates, zone=fix.zone) for rule in off_peak] + rules
    return replace(model, rules=tuple(rules), tools=model.tools | fix.tools)


def _on_weekdays(rule: Rule, fix: Correction) -> Rule:
    hours = tuple(litellm.in_zone(span, fix.zone) for span in rule.hours)
    return replace(rule, hours=hours, weekdays=fix.weekdays, zone=fix.zone) if hours else rule


def write(models: dict[str, Model], now: datetime) -> None:
    """One model a line, so that a refresh reads well as a diff."""
    credit = (
        f"genai-prices {importlib.metadata.version('genai-prices')} (https://github.com/pydantic/genai-prices), MIT "
        "licence, Pydantic Services Inc.; LiteLLM's table (https://github.com/BerriAI/litellm), MIT licence, Berri AI"
    )
    lines = ",\n".join(f'"{name}": {schema.encode(models[name]).decode()}' for name in sorted(models))
    text = f'{{"credit": "{credit}",\n"date": "{now.date()}",\n"models": {{\n{lines}\n}}}}\n'
    defaults.PATH.write_text(text, "utf-8")
    print(f"wrote {sum(not model.alias for model in models.values())} models under {len(models)} names")


if __name__ == "__main__":
    main()
