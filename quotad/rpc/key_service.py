"""QuotaService's ResolveKey. Gateways cache its answers, so it need not be fast."""

from quotad.admin.actor import Actor
from quotad.admin.keys import resolve_key
from quotad.clock import now_ms
from quotad.deferred import Deferred
from quotad.ledger.commands import upkeep
from quotad.ledger.ledger import Ledger
from quotad.rpc.auth import Bearer
from quotad.rpc.decoding import decoded
from quotad.rpc.handler import Outcome
from quotad.v1.key_pb2 import ResolveKeyRequest


def answer_resolve_key(ledger: Ledger, bearer: Bearer, request: bytes) -> Deferred[Outcome]:
    upkeep.advance(ledger, now_ms(), bearer.scope)
    actor = Actor(ledger, f"token:{bearer.token.name}", bearer.token)
    return Deferred(Outcome(0, "", resolve_key(actor, decoded(ResolveKeyRequest, request)).SerializeToString()))
