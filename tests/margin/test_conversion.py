"""Price files in another currency than the ledger's."""

import pytest

from quotad.importers.prices import own_form
from quotad.importers.prices.files import Exchange, PriceFileError, default_file, parse_prices
from quotad.pricing import PriceBook, Usage, schema
from quotad.refusals import Refused

MIXED = """
currency = "cny"
[tools]
search = 70
[models.local]
input = 7
output = 14
minimum_charge = 0.7
minimum_seconds = 2
[models.abroad]
currency = "USD"
model_ratio = 1
completion_ratio = 4
[channels.paris]
currency = "EUR"
cost_ratio = 0.5
tools.search = 1
[channels.paris.models.local]
input = 1
[channels.paris.models.abroad]
currency = "CNY"
input = 3
"""
DOLLARS = '{"ModelRatio": {"m": 1}}'


def table(text, *exchange):
    return schema.decode_table(parse_prices(text.encode(), Exchange(*exchange)).document)


def test_each_entry_is_converted_from_its_own_currency_and_the_book_records_the_rates():
    book = table(MIXED, "USD", [("cny", "0.140"), ("EUR", "1.1 usd")])
    assert (book.currency, book.rates, book.tools) == ("USD", {"CNY": "0.14", "EUR": "1.1"}, {"search": "9.8"})
    local, paris = book.models["local"], book.channels["paris"]
    assert local.prices == {"input": "0.98", "output": "1.96"}
    assert local.bounds == {"minimum_charge": "0.098", "minimum_seconds": "2"}
    assert book.models["abroad"].ratios == {"model": "1", "completion": "4"}
    assert (paris.cost_ratio, paris.tools) == ("0.5", {"search": "1.1"})
    assert [paris.models[name].prices["input"] for name in ("local", "abroad")] == ["1.1", "0.42"]

    in_yuan = table(MIXED, "", [("usd", "7"), ("eur", "8")])
    assert (in_yuan.currency, in_yuan.models["abroad"].ratios) == ("CNY", {"model": "7", "completion": "4"})
    assert table(own_form.write(in_yuan), "CNY") == in_yuan


def test_a_rate_that_is_given_outranks_the_files_and_that_outranks_the_books():
    text = "currency = 'usd'\nrates.USD = 7\n[models.m]\ninput = 1"
    assert table(text, "CNY", [("usd", "8")], {"USD": "6"}).models["m"].prices == {"input": "8"}
    assert table(text, "CNY", [], {"USD": "6"}).models["m"].prices == {"input": "7"}
    assert table(DOLLARS, "CNY", [], {"USD": "6"}).models["m"].ratios["model"] == "6"


@pytest.mark.parametrize(
    ("text", "exchange", "complaint"),
    [
        (DOLLARS, ["CNY"], "no rate for USD"),
        (MIXED, ["USD", [("cny", "0.14")]], "no rate for EUR"),
        ("[channels.a]\nstated_cost = true", ["CNY"], "USD, which has no rate"),
        (own_form.write(table(DOLLARS)), ["CNY"], "no rate for USD"),
        (own_form.write(table(DOLLARS, "CNY", [("usd", "7")])), ["EUR", [("cny", "0.1")]], "not USD = 7 CNY"),
        *((DOLLARS, ["CNY", [("usd", rate)]], "above zero") for rate in ("0", "-7", "7,1", "nan", "")),
        (DOLLARS, ["CNY", [("cny", "0.14")]], "not CNY = 0.14"),
        ("currency = 'yuan'\n[models.m]\ninput = 1", [], "three letters"),
    ],
    ids=range(12),
)
def test_nothing_is_converted_at_a_guessed_rate(text, exchange, complaint):
    with pytest.raises(PriceFileError, match=complaint):
        table(text, *exchange)


def test_built_in_prices_need_the_dollars_rate():
    with pytest.raises(PriceFileError, match="no rate for USD"):
        default_file(Exchange("CNY"))
    own = b"[models.gpt-4o]\ninput = 1"
    for tool in ("web_search", "x_posts"):
        usage = Usage(tool_calls={tool: 1})
        for file in (default_file(Exchange("CNY", [("usd", "7")])), parse_prices(own, Exchange("CNY", [("usd", "7")]))):
            in_yuan = PriceBook.from_document(file.document).price("gpt-4o", usage)
            assert in_yuan == 7 * PriceBook.default().price("gpt-4o", usage)
        with pytest.raises(Refused, match="no price for the tool"):
            PriceBook.from_document(parse_prices(own, Exchange("CNY")).document).price("gpt-4o", usage)
