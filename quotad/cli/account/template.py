"""`quotad account template`: the account that a gateway's first use of an unknown name creates."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._values import money
from quotad.cli.account import flags as flag_sets
from quotad.cli.account.command import command, report
from quotad.wording import accounts as wording

if TYPE_CHECKING:
    from quotad.v1.account_pb2 import AccountSpec


@command("template", "show")
def show(data: Path, as_json: bool) -> None:
    """Show the template."""
    _show(data, as_json)


@command("template", "set")
@flag_sets.place_flags
@flag_sets.rule_flags
@flag_sets.limit_flags
def set_template(data: Path, as_json: bool, **flags: Any) -> None:
    """Create unknown accounts like this. It replaces the whole template."""
    _store(data, flag_sets.spec_from("", flags))
    _show(data, as_json)


@command("template", "off")
def off(data: Path, as_json: bool) -> None:
    """Refuse unknown accounts, as by default."""
    _store(data, None)
    _show(data, as_json)


def _store(data: Path, spec: "AccountSpec | None") -> None:
    from quotad.v1.admin_pb2 import SetAccountTemplateRequest

    with admin_service(data) as admin:
        admin.SetAccountTemplate(SetAccountTemplateRequest(template=spec))


def _show(data: Path, as_json: bool) -> None:
    from quotad.v1.admin_pb2 import GetAccountTemplateRequest

    with admin_service(data) as admin:
        reply = admin.GetAccountTemplate(GetAccountTemplateRequest())
    if not reply.HasField("template"):
        report(as_json, reply, "There is no template, so an unknown account is refused.")
        return
    spec = reply.template
    place = f" beneath {spec.parent}" if spec.parent else ""
    funds = f"a wallet of {money(spec.opening_quota)}" if spec.wallet or not spec.parent else "no wallet of its own"
    terms = [f"  {line}" for line in (*wording.rules(spec.rules), *wording.limits(spec.rules))]
    report(as_json, reply, f"A gateway's first use of an unknown name creates it{place}, with {funds}.", *terms)


COMMANDS = (click.Group("template", [show, set_template, off], help="Create accounts on their first use."),)
