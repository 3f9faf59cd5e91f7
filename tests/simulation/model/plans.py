"""The rules in effect on an account, and its credit from a plan. The clock never goes back in seeds that have them."""

from copy import copy

from quotad.v1.account_pb2 import AccountRules
from tests.simulation.model.entities import Budget, Span
from tests.simulation.model.periods import NEVER, next_boundary_ms
from tests.simulation.model.prices import MAX
from tests.simulation.model.window import Window

RECHECK_MS = 1000


def put_in_effect(books, account):
    own, member = account.own, account.member
    plan = books.plans.get(own.plan)
    member.derived |= bool(own.plan or own.raises)
    paid_ms = own.paid_until_time.ToMilliseconds() if own.HasField("paid_until_time") else NEVER
    has_grant = plan and plan.HasField("grant")

    stated = [
        {field.name: value for field, value in rules.ListFields()} for rules in (plan.rules if plan else own, own)
    ]
    budgets = {name: copy(terms) for each in stated for name, terms in each.get("budgets", {}).items()}
    rules = AccountRules(**stated[0] | stated[1])
    if not has_grant and paid_ms < (rules.expire_time.ToMilliseconds() if rules.HasField("expire_time") else NEVER):
        rules.expire_time.FromMilliseconds(paid_ms)
    dues_ms = [NEVER]
    for name, raised in own.raises.items():
        if name in budgets and raised.expire_time.ToMilliseconds() > books.now_ms:
            budgets[name].limit_quota = min(budgets[name].limit_quota + raised.extra_quota, MAX)
            dues_ms.append(raised.expire_time.ToMilliseconds())
    dormant = _dormant(books, account, budgets.values(), member.plan != own.plan)
    dues_ms += [budget.spans[-1].end_ms for budget in dormant]
    budgets |= {f"\x01{index}": budget.terms for index, budget in enumerate(dormant)}
    dues_ms.append(_follow_grant(books, account, plan if has_grant and account.has_wallet else None, paid_ms))

    account.budgets = _carried_over(books, account.budgets, budgets, member.derived)
    account.window = (account.window or Window()) if rules.requests_per_minute or rules.tokens_per_minute else None
    account.rules, member.plan, member.due_ms = rules, own.plan, min(dues_ms)


def _counts_alike(one, other):
    return (one.period, set(one.models)) == (other.period, set(other.models))


def _dormant(books, account, budgets, changed_plan):
    return [
        budget
        for name, budget in sorted(account.budgets.items())
        if (changed_plan or name.startswith("\x01"))
        and budget.spans[-1].end_ms > books.now_ms
        and books.is_used(account, budget)
        and not any(_counts_alike(budget.terms, terms) for terms in budgets)
    ]


def _carried_over(books, old, budgets, by_any_name):
    same = {name: old[name] for name in budgets if name in old and _counts_alike(old[name].terms, budgets[name])}
    spare = [old[name] for name in sorted(old) if by_any_name and name not in same]
    new = {}
    for name, terms in sorted(budgets.items()):
        found = same.get(name) or next((each for each in spare if _counts_alike(each.terms, terms)), None)
        spare = [each for each in spare if each is not found]
        counts = (found.spans, found.taken_in) if found else ([Span(next_boundary_ms(terms.period, books.now_ms))], {})
        new[name] = Budget(copy(terms), *counts, dormant=name.startswith("\x01"))
    return new


def _follow_grant(books, wallet, plan, paid_ms):
    """`given` has what each running period has had and not lost, by its end."""
    member, now_ms = wallet.member, books.now_ms
    member.given = {end_ms: quota for end_ms, quota in member.given.items() if end_ms > now_ms}
    pot = next((pot for pot in wallet.pots if pot.by_plan and not pot.ended), None)
    is_running = member.end_ms > now_ms
    if not plan or paid_ms <= now_ms:
        before, member.paused = wallet.balance, True
        if pot:
            books.end(wallet, pot, cancelled=is_running)
        if is_running:
            member.given[member.end_ms] -= before - wallet.balance
        return NEVER

    if member.paused and not member.given:
        member.anchor_ms = now_ms
    terms = copy(plan.grant)
    terms.id = f"plan:{plan.name}"
    if not terms.renewal.HasField("start_time"):
        terms.renewal.start_time.FromMilliseconds(member.anchor_ms)
    if paid_ms != NEVER:
        terms.expire_time.FromMilliseconds(paid_ms)
    end_ms = next_boundary_ms(terms.renewal, now_ms)
    given = max((member.given[each] for each in (end_ms, member.end_ms) if each in member.given), default=0)
    change = min(terms.quota - given, MAX)
    change *= change < 0 or wallet.can_gain(change)
    if pot and is_running:
        pot.terms, pot.end_ms = terms, min(end_ms, paid_ms)
        change = max(change, min(0, books.held_of_pot(pot) - pot.remaining))
        if change > 0:
            books.pay_debt_from_grants(wallet)
            wallet.pay_into(pot, change)
        elif change < 0:
            with books.falling(wallet):
                pot.moves.append(change)
            member.given[member.end_ms] += change
    else:
        change = max(change, 0)
        if change or pot:
            books.issue(wallet, terms, pot, change).by_plan = True
        if pot:
            books.end(wallet, pot)
    member.given[end_ms], member.end_ms, member.paused = given + change, end_ms, False
    held_above_plan = pot and not pot.ended and books.held_of_pot(pot) and given + change > terms.quota
    return min(end_ms, paid_ms, now_ms + RECHECK_MS if held_above_plan else NEVER)
