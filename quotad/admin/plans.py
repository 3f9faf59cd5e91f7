"""Creates, changes, lists and removes plans."""

import heapq

from quotad.admin.actor import Actor
from quotad.admin.checks import check_name, check_plan_grant, checked_rules, existing_plan
from quotad.journal.v1.journal_pb2 import Record, Setting
from quotad.ledger.commands.plans import plan_named
from quotad.ledger.first_use import TEMPLATE_KEY
from quotad.ledger.state.derivations import PLAN_KEY_PREFIX
from quotad.paging import read_page
from quotad.refusals import Refused, invalid
from quotad.v1 import plan_pb2
from quotad.v1.plan_pb2 import Plan, PlanStanding

MAX_PLANS = 1000
MAX_LISTED = 100
MAX_NAME_BYTES = 64
RULES = ("group", "allowed_models", "budgets", "requests_per_minute", "tokens_per_minute", "max_open_reservations")


def set_plan(actor: Actor, request: plan_pb2.SetPlanRequest) -> plan_pb2.SetPlanResponse:
    actor.ledger.require_format(2, "A plan")
    plan, before = request.plan, plan_named(actor.state, request.plan.name)
    _check_plan(actor, plan, before)
    if plan.version not in (0, before.version):
        raise Refused("REQUEST_CONFLICT", f'plan "{plan.name}" has changed since version {plan.version}')
    if not before.version and len(actor.state.derivations.plans) >= MAX_PLANS:
        raise invalid(f"there are {MAX_PLANS} plans already")
    plan.version = before.version
    if plan != before:
        plan.version += 1
        actor.emit([Record(setting=Setting(key=PLAN_KEY_PREFIX + plan.name, plan=plan))], request.reason)
    return plan_pb2.SetPlanResponse(plan=_standing(actor, plan))


def _check_plan(actor: Actor, plan: Plan, before: Plan) -> None:
    """It completes `plan` in place."""
    plan.DiscardUnknownFields()
    check_name("name", plan.name)
    if len(plan.name.encode()) > MAX_NAME_BYTES:
        raise invalid(f"a plan's name is at most {MAX_NAME_BYTES} bytes")
    for field, _ in plan.rules.ListFields():
        if field.name not in RULES:
            raise invalid(f"a plan cannot set {field.name}: only {', '.join(RULES)}")
    for budget in plan.rules.budgets.values():
        # One grid for all plans, so that a budget of the same length goes on counting after a change of plan.
        if budget.period.HasField("every") and not budget.period.from_first_use:
            budget.period.start_time.SetInParent()
    checked_rules(actor, plan.rules, has_wallet=False, before=before.rules)
    plan.rules.SetInParent()
    if plan.HasField("grant"):
        check_plan_grant(actor, plan.grant)


def list_plans(actor: Actor, request: plan_pb2.ListPlansRequest) -> plan_pb2.ListPlansResponse:
    size = min(read_page(request.page_size, "")[0], MAX_LISTED)
    if request.name:
        return plan_pb2.ListPlansResponse(plans=[_standing(actor, existing_plan(actor, request.name))])
    names = (name for name in actor.state.derivations.plans if name > request.page_token and actor.sees_plan(name))
    page = heapq.nsmallest(size + 1, (name for name in names if plan_named(actor.state, name).version))
    return plan_pb2.ListPlansResponse(
        plans=[_standing(actor, plan_named(actor.state, name)) for name in page[:size]],
        next_page_token=page[size - 1] if len(page) > size else "",
    )


def delete_plan(actor: Actor, request: plan_pb2.DeletePlanRequest) -> plan_pb2.DeletePlanResponse:
    name = existing_plan(actor, request.name).name
    if accounts := actor.state.derivations.plans[name].accounts:
        raise Refused("PLAN_IN_USE", f'plan "{name}" has accounts on it: {accounts}')
    if (template := actor.state.settings.get(TEMPLATE_KEY)) and template.account_template.rules.plan == name:
        raise Refused("PLAN_IN_USE", f'the account template uses plan "{name}"')
    actor.emit([Record(setting=Setting(key=PLAN_KEY_PREFIX + name))], request.reason)
    return plan_pb2.DeletePlanResponse()


def _standing(actor: Actor, plan: Plan) -> PlanStanding:
    return PlanStanding(plan=plan, accounts=0 if actor.scope else actor.state.derivations.plans[plan.name].accounts)
