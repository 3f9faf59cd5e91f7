from quotad.pricing import schema
from quotad.v1.admin_pb2 import SetPricesRequest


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
