"""What must hold of a whole history, whatever the model thinks of each answer."""

from collections import Counter
from fractions import Fraction

from quotad.audit.audit import Auditor
from quotad.journal.v1.journal_pb2 import Records
from quotad.v1 import admin_pb2, quota_pb2
from quotad.v1.account_pb2 import AlertKind
from tests.simulation.disks import saved


def records_of(journal):
    return [record for block in journal.blocks(0) for record in Records.FromString(block.records).records]


def check_audit(journal, state, costs):
    auditor = Auditor(journal)
    for block in journal.blocks(0):
        auditor.add(block)
    assert not (faults := auditor.finish().faults), f"the audit fails: {faults}"
    assert saved(auditor.state) == saved(state), "replaying the whole journal gives another state"
    audited = auditor.report.channels
    assert audited.keys() == costs.keys(), "the model has other channels than the audit"
    for channel, each in costs.items():
        sums, known = audited[channel], [cost for cost in each if cost is not None]
        assert (sums["charges"], sums["unknown_charges"]) == (len(each), len(each) - len(known)), "the model differs"
        error = abs(Fraction(sums["cost_quota"] or 0) - sum(known))
        assert error <= Fraction(len(known), 10**12), f"the model has another cost for {channel}"


def check_nothing_twice(records):
    once = Counter()
    for record in records:
        match kind := record.WhichOneof("change"):
            case "receipt" | "released" if getattr(record, kind).reservation:
                once["reservation", getattr(record, kind).reservation] += 1
            case "refunded" if record.refunded.HasField("correction"):
                once["correction", record.refunded.receipt, record.refunded.correction.terms.price_version] += 1
            case "adjusted" | "refunded":
                once[getattr(record, kind).account, getattr(record, kind).id] += 1
            case "grant_issued" if not record.grant_issued.renewal:
                once[record.grant_issued.account, record.grant_issued.grant.id] += 1
    assert not (twice := [key for key in once if once[key] > 1]), f"booked twice: {twice}"


def check_nothing_lost(records, answered):
    """`answered` is each request whose reply reached its caller, with the reply."""
    adjustments = {(record.adjusted.id, abs(record.adjusted.quota)) for record in records}
    for request, response in answered:
        match response:
            case quota_pb2.ReserveResponse():
                found = _record_named(records, response.reservation_id).reserved.hold.quota == response.held_quota
            case quota_pb2.CommitResponse() | quota_pb2.ChargeResponse():
                found = _record_named(records, response.receipt_id).receipt.quota == response.charged_quota
            case admin_pb2.CreditResponse() | admin_pb2.DebitResponse():
                found = (request.id, request.quota) in adjustments
            case _:
                continue
        assert found, f"the journal lacks what was answered: {response}"


def _record_named(records, id):
    sequence = int(id.split("-")[2], 16)
    assert sequence <= len(records), f"the journal lacks what was answered: {id}"
    return records[sequence - 1]


def check_alerts(records, expected):
    alerts = [record.alert for record in records if record.HasField("alert")]
    raised = Counter((AlertKind.Name(a.kind).removeprefix("ALERT_KIND_"), a.account, a.budget) for a in alerts)
    wanted = Counter(expected)
    assert raised == wanted, f"alerts not raised: {wanted - raised}, and raised wrongly: {raised - wanted}"


def check_limits(standing):
    """For a GetAccountResponse, when all usage has stayed within its hold."""
    account, rules = standing.account, standing.account.rules
    if account.wallet == account.name and not rules.unlimited:
        assert account.balance_quota - account.held_quota >= -rules.credit_line_quota, "the wallet is overdrawn"
    for budget in standing.budgets:
        within = budget.spent_quota + budget.held_quota <= budget.budget.limit_quota
        assert within or budget.budget.soft, f"budget {budget.name} of {budget.account} is passed"
    for rate in standing.rates:
        assert not 0 < rate.max_open_reservations < rate.open_reservations, f"{rate.account} has too many holds"


def check_request_rates(books):
    """No 60 seconds admit more than the limit. It counts from the times of the holds, and uses no window."""
    for account in books.accounts.values():
        if limit := account.rules.requests_per_minute:
            times_ms = [hold.terms.time_ms for hold in books.holds.values() if account in hold.account.path]
            gaps_ms = [later - earlier for earlier, later in zip(times_ms, times_ms[limit:], strict=False)]
            assert min(gaps_ms, default=60_000) >= 60_000, f"{account.name} made too many requests in a minute"
