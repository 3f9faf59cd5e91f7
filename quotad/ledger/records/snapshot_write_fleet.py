"""The fleet's part of a snapshot: changes that, applied to an empty Fleet, give this one."""

from collections.abc import Iterator
from itertools import islice

from quotad.journal.v1.journal_pb2 import (
    FleetChange,
    Leased,
    NodeAccount,
    NodeHold,
    NodeSet,
    Reported,
    SavedNode,
    Upstream,
)
from quotad.ledger.state.fleet import Fleet, Node

HOLDS_PER_CHANGE = 1000


def fleet_changes(fleet: Fleet) -> Iterator[bytes]:
    if fleet.authority:
        yield FleetChange(upstream=Upstream(authority=fleet.authority, last_lease=fleet.last_taken)).SerializeToString()
    for node in fleet.nodes.values():
        for change in _changes_of(fleet, node):
            change.node = node.number
            yield change.SerializeToString()


def _changes_of(fleet: Fleet, node: Node) -> Iterator[FleetChange]:
    yield FleetChange(node_set=NodeSet(name=node.name, key=node.key, draining=node.draining, retired=node.retired))
    for lease in node.leases.values():
        hold = lease.hold
        leased = Leased(
            number=lease.number,
            account=hold.account.number,
            quota=hold.quota,
            end_ms=hold.deadline_ms,
            sequence=hold.key,
        )
        for grant, quota in lease.shares:
            leased.shares.add(grant=grant, quota=quota)
        yield FleetChange(leased=leased)

    reported = Reported(through=node.reported, start=node.reported_start, unbooked_quota=node.unbooked_quota)
    for known in node.accounts:
        reported.accounts.append(NodeAccount(number=known) if isinstance(known, int) else NodeAccount(lost_name=known))
    yield FleetChange(reported=reported)
    holds = map(NodeHold.FromString, node.holds.values())
    while some := list(islice(holds, HOLDS_PER_CHANGE)):
        yield FleetChange(reported=Reported(through=node.reported, start=node.reported_start, holds=some))

    saved = SavedNode(last_lease=node.last_lease, linked_reports=node.linked_reports)
    for sequence, through in node.marks:
        saved.marks.add(sequence=sequence, through=through)
    for there, here in node.adopted.items():
        saved.adoptions.add(node_sequence=there, sequence=here, charged=here not in fleet.uncharged)
    yield FleetChange(saved=saved)
