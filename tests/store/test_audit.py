"""The audit passes on good books, and is seen to fail on bad ones."""

import contextlib

from quotad.audit.audit import Auditor, audit_directory
from quotad.journal.v1.journal_pb2 import Record, Records
from quotad.ledger.records.apply import replay
from quotad.store import files
from quotad.store.readers import open_reader
from quotad.store.snapshots import write_snapshot
from quotad.store.store import anchor_of
from tests.store.books import open_books, write_books
from tests.support.daemon import run_cli


def credit(quota):
    return Records(records=[Record(adjusted={"account": 1, "id": "gift", "quota": quota})]).SerializeToString()


def test_good_books_pass_even_straight_after_a_crash(tmp_path):
    report = audit_directory(write_books(tmp_path / "data", crashed=True))
    assert (report.faults, report.wallets, report.charges_checked) == ([], 1, 190)
    # gpt-4o costs 1.25 points an input token and 5 an output token.
    assert report.totals["charges"] == 2 * 19 * sum(1125 + 5 * round for round in range(5))


def test_a_wrong_charge_fails(tmp_path):
    with open_books(tmp_path) as books:
        terms = {"price_version": 1, "model": "gpt-4o", "group": "default"}
        receipt = {"account": 1, "request_id": "a", "terms": terms, "usage": {"input_tokens": 1000}, "quota": 1251}
        books.actor.emit([Record(receipt=receipt)])
        books.sync()
    assert (
        "charged 1251 for 'gpt-4o', and price version 1 gives 1250"
        in run_cli("audit", "--data", tmp_path, status=1).stdout
    )
    refused = run_cli("archive", "--data", tmp_path, "--before", "2024-01-01", status=1)
    assert "nothing was archived" in refused.stderr
    assert not list(tmp_path.glob("archives/*")) and not (tmp_path / "checkpoint").exists()


def test_a_wrong_balance_fails(tmp_path):
    with contextlib.closing(open_reader(write_books(tmp_path / "data"))) as journal:
        auditor = Auditor(journal)
        for block in journal.blocks(0):
            auditor.add(block)
    replay(auditor.state, credit(1))  # As a bug in the ledger would: money that no record explains.
    (fault,) = auditor.finish().faults
    assert fault.startswith("account 'ann' has a balance of")


def test_a_wrong_snapshot_fails(tmp_path):
    with open_books(tmp_path) as books:
        wrong = books.store.recover()
        replay(wrong, credit(6))
        books.ledger.submit(credit(5), b"")
        books.sync()
        directory, anchor = books.store.directory, anchor_of(books.store.journal.block_holding(wrong.sequence))
    write_snapshot(files.create(directory.snapshot), wrong, anchor)
    assert audit_directory(directory).faults == [
        f"{directory.snapshot} differs from the journal at record {wrong.sequence}"
    ]


def test_a_hold_past_its_sessions_limit_fails(tmp_path):
    terms = {"price_version": 1, "model": "gpt-4o", "group": "default"}
    with open_books(tmp_path) as books:
        for quota, limit in ((60, 100), (41, 500)):
            carried = {"estimate": {}, "session": {"id": "run", "limit_quota": limit}}
            hold = {"terms": terms, "carried": carried, "quota": quota, "ttl_ms": 1000}
            books.actor.emit([Record(reserved={"account": 1, "hold": hold, "opens_session": limit == 100})])
        books.sync()
    (fault,) = audit_directory(books.store.directory).faults
    assert fault.endswith("takes a session to 101, past its limit of 100")
