from quotad.ledger.ledger import Ledger
from quotad.ledger.state.fleet import Node

def adopt_holds(ledger: Ledger, node: Node) -> None: ...
