"""`quotad node`: the authority's sidecars."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quotad.cli._admin import admin_service
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import print_json, print_table, printable, time_text
from quotad.cli._values import money, sendable

if TYPE_CHECKING:
    from quotad.v1.node_pb2 import Node

HEADINGS = ("ID", "NAME", "STATE", "LAST CALL", "LAG", "LEASES", "LEASED", "IN DOUBT", "RESERVATIONS")


@click.group()
def node() -> None:
    """List, drain and retire sidecars. NODE is an id or a name."""


@node.command("list")
@option("--all", "include_retired", is_flag=True, of="node", help="Include retired nodes.")
@data_option
@json_option
def list_nodes(include_retired: bool, data: Path, as_json: bool) -> None:
    """Show each node's leases, its lag in journal records, and the money in doubt."""
    from quotad.v1.node_pb2 import ListNodesRequest

    with admin_service(data) as admin:
        listed = admin.ListNodes(ListNodesRequest(include_retired=include_retired))
    if as_json:
        print_json(listed)
    elif listed.nodes:
        print_table([HEADINGS, *map(_row, listed.nodes)], right_aligned=range(4, len(HEADINGS)))
        for each in listed.nodes:
            if each.unbooked_quota:
                click.echo(f"{each.id} charged {money(each.unbooked_quota)} to accounts that a restore lost.")
    else:
        click.echo("There are no sidecars.")


@node.command()
@click.argument("name", metavar="NODE")
@option("--undo", is_flag=True, of="node", help="Let it take leases again.")
@data_option
@json_option
def drain(name: str, undo: bool, data: Path, as_json: bool) -> None:
    """Recall a node's leases and give it no more. It goes on serving, by forwarding."""
    from quotad.v1.node_pb2 import DrainNodeRequest

    with admin_service(data) as admin:
        drained = admin.DrainNode(DrainNodeRequest(node=sendable(name), undo=undo))
    if as_json:
        print_json(drained)
    elif undo:
        click.echo(f"{_title(drained.node)} may take leases again.")
    else:
        click.echo(f"{_title(drained.node)} takes no more leases. It has {money(drained.node.leased_quota)} to return.")


@node.command()
@click.argument("name", metavar="NODE")
@data_option
@json_option
def retire(name: str, data: Path, as_json: bool) -> None:
    """Give up on a node for good: free its leases, and settle its reservations at the authority from now on."""
    from quotad.v1.node_pb2 import RetireNodeRequest

    with admin_service(data) as admin:
        retired = admin.RetireNode(RetireNodeRequest(node=sendable(name)))
    if as_json:
        print_json(retired)
    else:
        click.echo(
            f"{_title(retired.node)} is retired. Freed: {money(retired.freed_quota)}. "
            f"Reservations taken over: {retired.adopted_reservations:,}."
        )


def _title(shown: "Node") -> str:
    return printable(f"Node {shown.id} ({shown.name})")


def _row(shown: "Node") -> list[str]:
    from quotad.v1.node_pb2 import NodeState

    return [
        shown.id,
        shown.name,
        NodeState.Name(shown.state).removeprefix("NODE_STATE_").lower(),
        time_text(shown.last_call_time) if shown.HasField("last_call_time") else "-",
        f"{shown.lag_records:,}",
        f"{shown.leases:,}",
        money(shown.leased_quota),
        money(shown.in_doubt_quota),
        f"{shown.reservations:,}",
    ]
