"""Creates an account from the template. This module is the ledger's FirstUse."""

from quotad.admin.accounts import Planner, may_name
from quotad.admin.actor import Actor
from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.first_use import TEMPLATE_KEY
from quotad.ledger.ledger import Ledger
from quotad.ledger.state import memory
from quotad.ledger.state.accounts import Account
from quotad.v1.account_pb2 import AccountSpec


def covers(ledger: Ledger, name: str) -> bool:
    if ledger.scope is None:
        return True
    parent = ledger.state.account(ledger.state.settings[TEMPLATE_KEY].account_template.parent)
    return parent is not None and parent.within(ledger.scope) and may_name(ledger.scope, name)


def create(ledger: Ledger, name: str) -> Account:
    actor = Actor(ledger, "first use")
    spec = AccountSpec(name=name)
    spec.MergeFrom(actor.state.settings[TEMPLATE_KEY].account_template)
    created = Planner(actor).plan(spec)
    created.tenant = memory.tenant_number(ledger.scope, ledger.scope) if ledger.scope else memory.newcomers_number()
    actor.emit([Record(account_created=created)])
    return actor.account(name)
