from msgspec.structs import replace

from quotad.admin.actor import Actor
from quotad.daemon.starting_prices import load_starting_prices
from quotad.pricing import schema
from quotad.v1.admin_pb2 import SetPricesRequest
from tests.support.books import read


def test_a_store_of_format_1_takes_only_books_that_its_old_readers_can(desk):
    def setting(prices):
        table = schema.Table(groups=schema.DEFAULT_GROUP, models={"m": schema.Model(prices=prices)})
        return SetPricesRequest(document=schema.encode(table), base_version=desk.ledger.state.book.version)

    desk.ledger.journal_format = 1
    desk.ask(setting({"input": "1"}))
    assert "STORE_NOT_UPGRADED" in str(desk.ask(setting({"characters": "1"})))
    assert b'"format":1' in desk.ledger.state.book.document
    desk.ledger.journal_format = 2
    desk.ask(setting({"characters": "1"}))
    assert b'"format":2' in desk.ledger.state.book.document


def test_new_apis_prices_load_without_their_sizes_until_the_store_is_upgraded(desk):
    of_format_1 = replace(schema.decode_table(desk.ledger.state.book.document), channels={})
    desk.ask(SetPricesRequest(document=schema.encode(of_format_1), base_version=1))
    for desk.ledger.journal_format, has_rules in ((1, False), (2, True)):
        load_starting_prices(Actor(desk.ledger, "serve"), read({"ModelPrice": {"dall-e-3": 0.04}}))
        model = schema.decode_table(desk.ledger.state.book.document).models["dall-e-3"]
        assert (model.prices, bool(model.rules)) == ({"per_call": "0.04"}, has_rules)
