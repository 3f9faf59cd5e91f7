from quotad.ledger.fleet import Node
from quotad.ledger.ledger import Ledger

def adopt_holds(ledger: Ledger, node: Node) -> None: ...
