import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from tests.relays.gateway import PLAIN_COST, PRICES, Gateway, text_of
from tests.support.calls import eventually
from tests.support.daemon import run_cli
from tests.support.postgres import Cluster, logged


def test_no_request_of_the_go_relay_fails_through_a_handover_and_a_takeover(stack, postgres, upstream, tmp_path):
    cluster = Cluster(stack, tmp_path, postgres.url(postgres.new_schema()))
    (tmp_path / "prices.json").write_text(json.dumps(PRICES))
    first, second = cluster.start("first", "--takeover-after", "10m"), cluster.start("second")
    variables = {"QUOTAD_ADDRESS": f"{first.address},{second.address}", "QUOTAD_TOKEN": first.token}
    authority = SimpleNamespace(daemon=first, client=cluster.client(), variables=lambda: variables)
    caller = Gateway(stack, "go", authority, upstream, billing_timeout_ms=120_000).caller(10**9)
    prompt, done = upstream.plan(), threading.Event()

    def work(stream):
        while not done.is_set():
            assert text_of(caller.chat(prompt, stream=stream)) == "One two three four"

    def await_traffic():
        before = len(upstream.calls(prompt))
        eventually(lambda: len(upstream.calls(prompt)) > before + 20, 90)

    with ThreadPoolExecutor(2) as pool:
        workers = pool.map(work, [False, True])
        try:
            await_traffic()
            run_cli("handover", "--store", cluster.url)
            await_traffic()
            logged(first, "standing by")
            second.kill()
            await_traffic()
        finally:
            done.set()
        list(workers)
    assert caller.spent() == len(upstream.calls(prompt)) * PLAIN_COST
