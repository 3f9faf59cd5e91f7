"""Mends a wrong cost. The record moves no money: history and the audit work the new costs out from it."""

from quotad.admin.actor import Actor
from quotad.admin.checks import check_reason
from quotad.admin.prices import current_version
from quotad.journal.v1.journal_pb2 import Record, Setting
from quotad.refusals import Refused, invalid
from quotad.v1.cost_pb2 import Recosting


def check(actor: Actor, recosting: Recosting) -> None:
    if not recosting.channel:
        raise invalid("recosting.channel is required")
    check_reason(recosting.reason)
    if not 0 < recosting.price_version <= current_version(actor):
        raise Refused("UNKNOWN_PRICE_VERSION", f"unknown price version {recosting.price_version}")
    actor.ledger.require_format(2, "Recost")


def record(actor: Actor, recosting: Recosting) -> None:
    actor.emit([Record(setting=Setting(key="recosting", recosting=recosting))])
