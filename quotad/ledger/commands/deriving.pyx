"""The way from the gateway's calls to plans.py, which is taken only for an account whose rules are outdated."""

from quotad.ledger.state.derivations cimport Derivation, derivation_of, is_outdated

from quotad.ledger.commands.plans import derive


cdef int derive_each_outdated(Ledger ledger, Account account) except -1:
    cdef Derivation derivation
    while account is not None:
        derivation = derivation_of(ledger.state.derivations, account)
        if derivation is not None and (
            is_outdated(derivation, ledger.now_ms) or derivation.setbacks != ledger.state.timeline.setbacks
        ):
            derive(ledger, account)
        account = account.parent
    return 0
