"""Wrote format_1/, which must never be written by any other commit than d0d2e10. In a built checkout of that one:

    PYTHONPATH=. .venv/bin/python THIS_FILE

All the fixtures hold one ledger. It is filled twice: early, which the snapshot and the archive cover, and late.
"""

import contextlib
import json
import lzma
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from format_1_ledger import FEWER_TOKENS, PRICES, TOKENS, USAGES, Caller, fill, forget
from transcript import DECADES, ask, await_history

from quotad.journal.v1 import journal_pb2, snapshot_pb2
from quotad.store.snapshots import reading_snapshot
from quotad.store.sqlite_reader import SqliteReader
from tests.support.calls import eventually
from tests.support.daemon import run_cli, running
from tests.support.postgres import own_postgres

FIXTURES = Path(__file__).resolve().with_name("format_1")
WINDOWS = "--hold-ttl", DECADES, "--late-commit", DECADES, "--charge-id-ttl", DECADES
HISTORY = "--history", "eager"
# What depends on the day of the call, or on the run of the daemon that answers it.
PASSING = {
    "GetAccount": {"requests", "tokens", "message"},
    "ListTokens": {"created_today_quota"},
    "ListNodes": {"state", "version", "last_call_time", "lag_records", "in_doubt_quota"},
}


def main():
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).startswith("d0d2e10")
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        authority, sidecar = Caller(), Caller()
        between_eras, unreported = write_ledger(authority, sidecar)
        check_every_kind_is_stored()
        write_other_forms(between_eras)
        whole, archived = record_ledger("stopped", authority), record_ledger("archived", authority)
        reported = {
            "gateway_token": authority.daemon.token,
            "node_token": authority.secrets["nodes"],
            "ledger": whole,
            "once_archived": [call for call in archived if call not in whole],
            "sidecar": record_sidecar(authority, sidecar, unreported),
            "files": record_files(),
        }
        for name in "stopped", "killed", "archived", "sidecar":
            pack(name)
    # A call a line.
    text = json.dumps(reported, ensure_ascii=False, separators=(",", ":")).replace('{"method":', '\n{"method":')
    (FIXTURES / "reported.json").write_text(text + "\n", "utf-8")


def write_ledger(authority, sidecar):
    """Leaves `killed` and `sidecar`. Returns a time between the eras, and the receipts that were not reported."""
    Path("prices.toml").write_text(PRICES)
    admin_address = f"unix:{Path('port').absolute()}"
    flags = *WINDOWS, *HISTORY, "--admin-listen", admin_address, "--lease-ttl", "1h"
    brief = "--prices", "prices.toml", "--late-commit", "1s", "--charge-id-ttl", "1s"
    with running(*brief, data=Path("killed")) as authority.daemon:
        forget(authority)
        created = authority.call("CreateToken", token={"name": "nodes", "role": "ROLE_NODE"})
        authority.secrets["nodes"] = created["secret"]
        Path("node.token").write_text(created["secret"])
    with running(*flags, "--snapshot-every", 1, data=Path("killed")) as authority.daemon:
        fill(authority, "early", admin_address)
        retire_a_sidecar(authority, "early")
        with sidecar_of(authority, "sidecar", "--snapshot-every", 1) as sidecar.daemon:
            bill_from_a_lease(authority, sidecar, "early-leased")
            sidecar.daemon.kill()
        await_history(authority.daemon)
    between_eras = datetime.now(UTC).isoformat()
    with running(*flags, data=Path("killed")) as authority.daemon:
        fill(authority, "late", admin_address)
        retire_a_sidecar(authority, "late")
        with sidecar_of(authority, "sidecar") as sidecar.daemon:
            bill_from_a_lease(authority, sidecar, "late-leased")
            reported_hold = sidecar.reserve("late-leased")
            time.sleep(1.5)
            await_history(authority.daemon)
            authority.daemon.kill()
            unreported = [sidecar.bill("late-leased", tags={"link": "down"}), sidecar.commit(reported_hold)]
            sidecar.leave_open("late-leased", "unreported")
            sidecar.daemon.kill()
    time.sleep(3)  # For history's process to notice.
    return between_eras, unreported


def sidecar_of(authority, name, *flags):
    upstream = "--upstream", authority.daemon.address, "--upstream-token-file", "node.token", "--node-name", name
    return running(*upstream, *WINDOWS, *flags, data=Path(name), token=authority.daemon.token)


def bill_from_a_lease(authority, sidecar, account):
    authority.create(account, 900_000_000, budgets={"ever": {"limit_quota": 800_000_000}})
    authority.call("CreateGrant", account=account, grant={"id": "lent", "quota": 5000})
    sidecar.leave_open(account, "forwarded")
    sidecar.lease(account)
    for _ in range(3):
        receipt = sidecar.bill(account, tags={"at": "sidecar"})
        time.sleep(0.3)  # A report for each.
    authority.refundable.append(receipt)
    sidecar.leave_open(account, "local", tags={"at": "sidecar"})
    sidecar.leave_open(account, "local too", "small")
    time.sleep(1.5)


def retire_a_sidecar(authority, era):
    """The authority adopts its holds, whose price version no other hold has."""
    name, sidecar = f"{era}-retired", Caller()
    authority.set_price("painter", f"per_call=0.0{len(era)}1")
    with sidecar_of(authority, name) as sidecar.daemon:
        bill_from_a_lease(authority, sidecar, name)
        authority.commit(sidecar.unsettled.pop(0))
        authority.call("DrainNode", node=name)
        sidecar.daemon.kill()
    authority.set_price("painter", f"per_call=0.0{len(era)}2")
    eventually(lambda: "refused" not in ask(authority.daemon, "RetireNode", {"node": name}))
    authority.commit(sidecar.unsettled.pop())
    authority.unsettled += sidecar.unsettled


def check_every_kind_is_stored():
    records, items = [], []
    for name in "killed", "sidecar":
        data = copy(name, f"{name}-read")
        assert (data / "journal.sqlite-wal").stat().st_size
        with contextlib.closing(SqliteReader(data / "journal.sqlite")) as journal:
            for group in journal.groups(0):
                records += journal_pb2.Records.FromString(group.records).records
            with reading_snapshot(data / "snapshot") as (anchor, chunks):
                assert anchor.sequence < journal.last
                for chunk in chunks:
                    items += snapshot_pb2.SavedItems.FromString(chunk).items
    for oneof, messages in [
        ("change", records),
        ("item", items),
        ("change", [each.fleet for each in records + items]),
        ("value", [each.setting for each in records]),
    ]:
        kinds = {field.name for field in messages[0].DESCRIPTOR.oneofs_by_name[oneof].fields}
        assert not (missing := kinds - {each.WhichOneof(oneof) for each in messages}), missing


def write_other_forms(between_eras):
    with running(*WINDOWS, *HISTORY, data=copy("killed", "stopped")) as daemon:
        await_history(daemon)
        daemon.cli("prices", "export", FIXTURES / "prices.toml")
        (FIXTURES / "prices.json").write_text(daemon.cli("prices", "export", "--json").stdout)
        daemon.cli("account", "export", FIXTURES / "accounts.csv")
        daemon.cli("account", "export", FIXTURES / "accounts.json")
        daemon.cli("backup", FIXTURES / "whole.backup")
    run_cli("archive", "--before", between_eras, "--data", copy("stopped", "archived"))
    run_cli("backup", FIXTURES / "archived.backup", "--data", copy("archived", "backed-up"))
    with own_postgres() as server:
        server.sql("CREATE SCHEMA format_1 AUTHORIZATION quotad")
        url = server.url("format_1")
        run_cli("store", "move", "--store", url, "--data", copy("archived", "moved"))
        with running(*WINDOWS, "--store", url, data=Path("moved")):
            pass
        dump = server.run("pg_dump", "--schema=format_1", f"--dbname={url}")
    dump = re.sub(r"^\\(un)?restrict .*\n", "", dump, flags=re.MULTILINE)  # Older psql lacks these.
    dump = dump.replace(f"{socket.gethostname()}:", "localhost:")
    (FIXTURES / "postgres.sql.xz").write_bytes(lzma.compress(dump.encode()))


def record(daemon, method, request, token=None, passing=()):
    passing = {"status", "next_page_token", *PASSING.get(method, ()), *passing}
    if request.get("account", "").endswith("-calendar"):
        passing.add("end_time")
    call = {"method": method, "request": request} | ({"token": token} if token else {})
    return call | {"answer": without(ask(daemon, method, request, token), passing)}


def without(value, names):
    if isinstance(value, dict):
        return {name: without(each, names) for name, each in value.items() if name not in names}
    return [without(each, names) for each in value] if isinstance(value, list) else value


def record_accounts(daemon, passing=()):
    listing = ask(daemon, "ListAccounts", {"include_test": True})["accounts"]
    return [record(daemon, "GetAccount", {"account": each["name"]}, passing=passing) for each in listing]


def record_quotes(daemon, versions, passing=()):
    quotes = [{"model": model, "usage": usage} for model, usage in USAGES]
    quotes += [
        {"model": model, "usage": TOKENS, "account": "late/team", "group": "vip"} for model in ("large", "small")
    ]
    quotes += [
        {"model": model, "usage": TOKENS, "price_version": version}
        for version in versions
        for model in ("large", "small", "painter")
    ]
    return [record(daemon, "Quote", quote, passing={"itemisation", *passing}) for quote in quotes]


def record_ledger(name, authority):
    """What the ledger holds, then retries, then new calls and the balances that they leave."""
    with running(*WINDOWS, *HISTORY, data=copy(name, f"{name}-asked")) as daemon:
        await_history(daemon)
        calls = record_accounts(daemon)
        for method, request in [
            ("ListAccounts", {"include_test": True}),
            ("ListReservations", {}),
            ("GetAccountTemplate", {}),
            ("ListTokens", {}),
            ("ListNodes", {"include_retired": True}),
            ("ListPriceVersions", {}),
            ("ListChanges", {}),
            ("WatchAlerts", {"after_sequence": 0, "past_only": True}),
            ("ListReceipts", {"filter": {"include_test": True}, "page_size": 1000}),
            ("ReportUsage", {"by": ["account", "model", "node", "tag:era"]}),
            *[("FindReceipts", {"id": id}) for id in [*authority.refundable, "charge-0", "charge-1", "charge-4"]],
            *[("GetStatement", {"account": each}) for each in ("early", "early-grants", "late-periods", "late-leased")],
        ]:
            calls.append(record(daemon, method, request))
        calls += record_quotes(daemon, range(1, len(ask(daemon, "ListPriceVersions", {})["versions"]) + 1))
        for token in "early-confined", "early-revoked", "late-confined", "late-revoked":
            calls.append(record(daemon, "GetBalance", {"account": "early"}, authority.secrets[token]))
        calls += record_retries(daemon, authority)
        calls += record_commits(daemon, authority)
        for receipt in authority.refundable:
            calls.append(record(daemon, "Refund", {"id": f"rest of {receipt}", "receipt_id": receipt}))
        calls.append(record(daemon, "Charge", new_charge("newcomer"), passing={"receipt_id"}))
        calls += record_accounts(daemon, {"rules", "grant", "budget", "create_time"})
    return [{**call, "step": step} for step, call in enumerate(calls)]


def new_charge(account):
    return {"account": account, "request_id": "new", "model": "large", "usage": TOKENS}


def record_retries(daemon, caller):
    calls = [record(daemon, first["method"], first["request"]) for first in caller.retries]
    for call, first in zip(calls, caller.retries, strict=True):
        assert call["answer"] in (first["answer"], {"refused": "RECORD_ARCHIVED"}), (call, first)
    return calls


def record_commits(daemon, caller, passing=()):
    commits = [{"reservation_id": hold, "usage": FEWER_TOKENS} for hold in caller.unsettled]
    calls = [record(daemon, "Commit", commit, passing={"receipt_id", *passing}) for commit in commits]
    assert all("charged_quota" in call["answer"] for call in calls), calls
    return calls


def record_sidecar(authority, sidecar, unreported):
    copy("sidecar", "sidecar-asked")
    with (
        running(*WINDOWS, *HISTORY, data=copy("killed", "authority-asked")) as authority.daemon,
        contextlib.ExitStack() as stack,
    ):
        daemon, accounts = authority.daemon, ("early-leased", "late-leased")
        await_history(daemon)
        before = [record(daemon, "FindReceipts", {"id": id}) for id in unreported]
        assert all("refused" in call["answer"] for call in before)
        sidecar.daemon = stack.enter_context(sidecar_of(authority, "sidecar-asked", "--node-name", "sidecar"))
        time.sleep(3)
        # This commit shows a wrong reservation id for a hold that a sidecar reports only after it has restarted.
        passing = {"sequence", "time", "reservation_id"}
        delivered = [record(daemon, "FindReceipts", {"id": id}, passing=passing) for id in unreported]
        assert all("receipts" in call["answer"] for call in delivered)
        at_sidecar = record_retries(sidecar.daemon, sidecar)
        at_sidecar += record_commits(sidecar.daemon, sidecar, {"available_quota"})
        time.sleep(3)
        settled = [record(daemon, "GetBalance", {"account": account}) for account in accounts]
    return {"before": before, "delivered": delivered, "at_sidecar": at_sidecar, "settled": settled}


def record_files():
    with running("--prices", FIXTURES / "prices.toml") as daemon:
        daemon.cli("account", "import", FIXTURES / "accounts.csv", "--yes")
        return record_accounts(daemon, {"create_time"}) + record_quotes(daemon, [])


def copy(name, to):
    return Path(shutil.copytree(name, to, ignore=shutil.ignore_patterns("*.sock")))


def pack(name):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz") as tar:
        tar.add(name, filter=anonymous)


if __name__ == "__main__":
    main()
