"""A production trace through a real daemon, against the oracle."""

import csv
from collections import Counter
from itertools import cycle
from pathlib import Path

import pytest

from quotad.bench.accounts import in_order_of_use, opening_balances
from quotad.bench.rates import choose_models
from quotad.v1.admin_pb2 import GetPricesRequest
from quotad.v1.usage_pb2 import Usage
from tests.support.daemon import running
from tests.support.oracle import Oracle

TRACE = Path(__file__).parents[3] / "shared/data/traces/azure_conversation.csv"
ACCOUNTS = 101


@pytest.mark.skipif(not TRACE.exists(), reason=f"{TRACE} is absent")
def test_the_azure_trace_ends_at_exactly_the_oracles_balances():
    with running() as daemon, TRACE.open(newline="") as lines:
        document = daemon.admin.GetPrices(GetPricesRequest()).document
        report = daemon.cli_json("bench", "--trace", TRACE, "--accounts", ACCOUNTS)
        openings = opening_balances(report["root_account"], ACCOUNTS)
        balances = {name: daemon.balance(name) for name in openings}

        oracle, spent = Oracle(document), Counter()
        models = [rates.model for rates in choose_models(document)]
        for row, model, name in zip(csv.DictReader(lines), cycle(models), cycle(in_order_of_use(openings))):
            usage = Usage(input_tokens=int(row["ContextTokens"]), output_tokens=int(row["GeneratedTokens"]))
            spent[name] += oracle.charge(model, usage)

    assert report["operations"] == 2 * 19_366
    assert {name: (balance.balance_quota, balance.held_quota) for name, balance in balances.items()} == {
        name: (opening - spent[name], 0) for name, opening in openings.items()
    }
