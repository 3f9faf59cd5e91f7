"""The upstream cluster is the channel, and its cost is the operator's business alone."""

import json

from tests.envoy.site import COST, chat
from tests.support import answers
from tests.support.history import found


def test_the_receipt_has_the_cluster_and_the_stated_cost_and_the_caller_neither(gateway, provider, customer, daemon):
    daemon.cli("prices", "set", "openai", "stated_cost=true")
    body = json.dumps(answers.CHAT | {"usage": answers.CHAT["usage"] | {"cost": 0.0000123}}).encode()
    cut = body.index(b'"cost"') + 3
    provider.answer(body[:cut], body[cut:])
    answer = gateway.call(customer.key, chat())
    assert (json.loads(answer.body), customer.paid()) == (answers.CHAT, COST)
    receipt = found(daemon, answer.headers["x-quotad-id"])
    assert (receipt.channel, receipt.cost_quota) == ("openai", "6.15")
