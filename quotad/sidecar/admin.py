"""AdminService's commands for nodes."""

from collections import defaultdict
from dataclasses import dataclass

from quotad.admin.actor import Actor
from quotad.admin.descriptions import timestamp
from quotad.journal.v1.journal_pb2 import FleetChange, NodeSet, Record
from quotad.ledger.leases import lease_spending, lend
from quotad.ledger.state.fleet import Node
from quotad.ledger.state.id_format import node_text
from quotad.refusals import Refused, invalid
from quotad.sidecar.contacts import Contact
from quotad.v1 import node_pb2

LARGEST = 2**63 - 1


@dataclass(frozen=True)
class NodeCommands:
    contacts: defaultdict[int, Contact]

    def list_nodes(self, actor: Actor, request: node_pb2.ListNodesRequest) -> node_pb2.ListNodesResponse:
        nodes = [node for node in actor.state.fleet.nodes.values() if request.include_retired or not node.retired]
        return node_pb2.ListNodesResponse(nodes=[self._describe(actor, node) for node in nodes])

    def drain_node(self, actor: Actor, request: node_pb2.DrainNodeRequest) -> node_pb2.DrainNodeResponse:
        node = _find(actor, request.node)
        if node.retired:
            raise invalid(f'node "{node.name}" is retired for good')
        if node.draining == request.undo:
            self._set(actor, node, NodeSet(name=node.name, draining=not request.undo))
        return node_pb2.DrainNodeResponse(node=self._describe(actor, node))

    def retire_node(self, actor: Actor, request: node_pb2.RetireNodeRequest) -> node_pb2.RetireNodeResponse:
        node = _find(actor, request.node)
        if self._state_of(actor, node) == node_pb2.NODE_STATE_SERVING:
            raise Refused("NODE_RUNNING", f'node "{node.name}" is serving: stop it or drain it first')
        if not node.retired:
            self._set(actor, node, NodeSet(name=node.name, retired=True))
        adopted_before = len(node.adopted)
        lease_spending.adopt_holds(actor.ledger, node)
        freed = _total([lease.hold.quota for lease in node.leases.values()])
        for lease in list(node.leases.values()):
            lend.take_back(actor.ledger, lease, lease.hold.quota)
        return node_pb2.RetireNodeResponse(
            node=self._describe(actor, node),
            freed_quota=freed,
            adopted_reservations=len(node.adopted) - adopted_before,
        )

    def _set(self, actor: Actor, node: Node, change: NodeSet) -> None:
        actor.emit([Record(fleet=FleetChange(node=node.number, node_set=change))])
        self.contacts[node.number].wake()

    def _state_of(self, actor: Actor, node: Node) -> node_pb2.NodeState.ValueType:
        contact = self.contacts[node.number]
        if node.retired:
            return node_pb2.NODE_STATE_RETIRED
        if not contact.is_in_touch(actor.ledger.now_ms):
            return node_pb2.NODE_STATE_STOPPED if contact.left else node_pb2.NODE_STATE_UNREACHABLE
        return node_pb2.NODE_STATE_DRAINING if node.draining else node_pb2.NODE_STATE_SERVING

    def _describe(self, actor: Actor, node: Node) -> node_pb2.Node:
        contact, state = self.contacts[node.number], self._state_of(actor, node)
        holds = [lease.hold for lease in node.leases.values()]
        expired = [hold.quota for hold in holds if hold.deadline_ms <= actor.ledger.now_ms]
        return node_pb2.Node(
            id=node_text(node.number),
            name=node.name,
            state=state,
            version=contact.version,
            last_call_time=None if contact.last_call_ms is None else timestamp(contact.last_call_ms),
            lag_records=contact.lag_records,
            leases=len(holds),
            leased_quota=_total([hold.quota for hold in holds]),
            in_doubt_quota=_total(expired) if state == node_pb2.NODE_STATE_UNREACHABLE else 0,
            reservations=len(node.holds),
            unbooked_quota=node.unbooked_quota,
        )


def _total(amounts: list[int]) -> int:
    return min(sum(amounts), LARGEST)


def _find(actor: Actor, wanted: str) -> Node:
    """A host keeps its name when its disk is replaced, so a name means a retired node only if no other has it."""
    nodes = actor.state.fleet.nodes.values()
    found = [node for node in nodes if node_text(node.number) == wanted]
    named = [node for node in nodes if node.name == wanted]
    found = found or [node for node in named if not node.retired] or named[-1:]
    if not found:
        raise Refused("UNKNOWN_NODE", f'unknown node "{wanted}"')
    if len(found) > 1:
        ids = ", ".join(node_text(node.number) for node in found)
        raise invalid(f'{len(found)} nodes are named "{wanted}": give one of the ids {ids}')
    return found[0]
