from quotad.codec.memory cimport Arena
from quotad.codec.messages cimport Origin
from quotad.ledger.accounts cimport Account
from quotad.ledger.fleet cimport Node
from quotad.ledger.grants cimport Purpose, Shares

cdef Shares draw(Node node, Account account, Shares wanted, Purpose purpose, Origin* origin, Arena arena) except *
