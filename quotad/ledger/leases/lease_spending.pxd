from quotad.codec.memory cimport Arena
from quotad.codec.messages cimport Origin, Receipt
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.fleet cimport Node
from quotad.ledger.state.grants cimport Purpose, Shares

cdef Shares pay_from_leases(
    Ledger ledger, Node node, const Receipt* receipt, Purpose purpose, Origin* origin, Arena arena
) except *
