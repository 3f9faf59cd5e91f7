from quotad.codec.memory cimport Arena
from quotad.codec.messages cimport Origin
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.fleet cimport Node
from quotad.ledger.state.grants cimport Purpose, Shares

cdef Shares draw(Node node, Account account, Shares wanted, Purpose purpose, Origin* origin, Arena arena) except *
