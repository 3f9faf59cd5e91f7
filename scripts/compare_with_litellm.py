"""Prices sample usages by LiteLLM's table, with quotad and with LiteLLM's cost_per_token, and lists where they differ.

Run it in an environment that has both packages. It makes no network calls.
"""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

import litellm

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.importers.prices.files import read_prices
from quotad.pricing import PriceBook, Usage
from quotad.pricing.schema import SERVICE_TIERS, Model

TOLERANCE = 1e-9


def samples(model: Model) -> Iterator[Usage]:
    for fresh in (1000, 300_000):
        yield Usage(input_tokens=fresh, output_tokens=300)
        yield Usage(input_tokens=fresh, cache_read_tokens=5000, output_tokens=300)
        if "cache_write" in model.prices:
            yield Usage(input_tokens=fresh, cache_write_tokens=700, output_tokens=300)
        for tier in {rule.service_tier for rule in model.rules} & {"priority", "flex"}:
            number = SERVICE_TIERS.index(tier)
            yield Usage(input_tokens=fresh, cache_read_tokens=5000, output_tokens=300, service_tier=number)
    for rule in model.rules:
        if rule.context_above and not rule.service_tier:
            yield from (Usage(input_tokens=rule.context_above + extra, output_tokens=10) for extra in (0, 1))


def litellm_quota(name: str, provider: str, usage: Usage) -> float:
    prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    counts = {"prompt_tokens": prompt, "completion_tokens": usage.output_tokens}
    writes = {"cache_creation_input_tokens": usage.cache_write_tokens} if usage.cache_write_tokens else {}
    costs = litellm.cost_per_token(
        model=name,
        custom_llm_provider=provider,
        usage_object=litellm.Usage(
            prompt_tokens_details={"cached_tokens": usage.cache_read_tokens}, **counts, **writes
        ),
        service_tier=SERVICE_TIERS[usage.service_tier] if usage.service_tier else None,
        **counts,
    )
    return sum(costs) * QUOTA_PER_DOLLAR


def provider_of(name: str) -> str:
    provider = litellm.model_cost[name]["litellm_provider"]
    return "vertex_ai" if provider.startswith("vertex_ai") else provider.removesuffix("_converse")


def main() -> None:
    file = read_prices(Path(litellm.__file__).with_name("model_prices_and_context_window_backup.json"))
    book, usages, models, differing = PriceBook.from_document(file.document), 0, 0, Counter()
    for name, model in file.draft.models.items():
        if not {"input", "output"} <= model.prices.keys() or model.prices.keys() & {"per_call", "per_second"}:
            continue
        provider = provider_of(name)
        pairs = [(float(book.itemise(name, u).exact_quota), litellm_quota(name, provider, u)) for u in samples(model)]
        usages, models = usages + len(pairs), models + 1
        if apart := [(ours, theirs) for ours, theirs in pairs if abs(ours - theirs) > TOLERANCE * max(ours, 1)]:
            differing[provider] += 1
            print(f"{name}: quotad {apart[0][0]}, LiteLLM {apart[0][1]}")
    print(f"{usages:,} usages of {models:,} models; {models - differing.total():,} agree; the rest: {dict(differing)}")


if __name__ == "__main__":
    main()
