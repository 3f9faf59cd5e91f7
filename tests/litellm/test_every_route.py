"""No route of the proxy takes a customer with an empty wallet to a provider."""

import contextlib
import http.client
import json
import re
from urllib.parse import urlsplit

import pytest

openai = pytest.importorskip("openai", reason="the litellm extra is not installed")
websockets = pytest.importorskip("websockets", reason="the litellm extra is not installed")

# The manual lists these as free.
FREE = re.compile(r"/moderations$|/responses/\{response_id\}(/input_items)?$|count_tokens|countTokens|/input_tokens$")
NOT_A_PROVIDER = "api.github.com"
TEXT = [{"role": "user", "content": "hello"}]
BODY = {
    "model": "unit",
    "messages": TEXT,
    "input": "hello",
    "prompt": "hello",
    "query": "hello",
    "documents": ["hello"],
    "contents": [{"role": "user", "parts": [{"text": "hello"}]}],
    "max_tokens": 5,
    "priority": 0,
    "voice": "ash",
    "assistant_id": "a",
    "input_file_id": "a",
    "training_file": "a",
    "endpoint": "/v1/chat/completions",
    "completion_window": "24h",
    "custom_llm_provider": "openai",
}
FIELDS = {"model": "unit", "prompt": "hello", "purpose": "assistants"}
PARTS = [*(f'"{name}"\r\n\r\n{text}' for name, text in FIELDS.items()), '"file"; filename="a.txt"\r\n\r\nhello']
FORM = "".join(f"--b\r\nContent-Disposition: form-data; name={part}\r\n" for part in PARTS) + "--b--\r\n"


def converse(proxy, key, path):
    from websockets.sync.client import connect

    url, headers = f"{proxy.replace('http', 'ws')}{path}?model=unit", {"Authorization": f"Bearer {key}"}
    with connect(url, additional_headers=headers, proxy=None) as connection:
        connection.send(json.dumps(BODY | {"type": "response.create"}))
        return connection.recv(timeout=5)


def send(proxy, key, method, path, body=BODY):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(proxy).netloc, timeout=60)) as connection:
        kind, content = (
            ("multipart/form-data; boundary=b", body) if body is FORM else ("application/json", json.dumps(body))
        )
        headers = {"Authorization": f"Bearer {key}", "Content-Type": kind}
        connection.request(method, path, content if method in ("POST", "PUT", "PATCH") else None, headers)
        response = connection.getresponse()
        return response.status, response.readline(100_000)


def filled_in(path):
    values = {"provider": "openai", "endpoint": "v1/chat/completions"}
    return re.sub(r"\{(\w+)[^}]*\}", lambda name: values.get(name[1], "unit"), path)


def test_no_route_reaches_a_provider_without_a_hold(proxy, new_caller, upstream, authority):
    key, log = new_caller(0).openai.api_key, authority.directory / "proxy.log"
    routes = json.loads((authority.directory / "routes.json").read_text())
    assert len(routes) > 500
    leaks = []
    for method, path in routes:
        before = upstream.requests, log.stat().st_size
        with contextlib.suppress(
            ConnectionError, TimeoutError, http.client.HTTPException, websockets.WebSocketException
        ):
            if method == "WEBSOCKET":
                converse(proxy, key, filled_in(path))
            elif send(proxy, key, method, filled_in(path))[0] in (400, 422) and method == "POST":
                send(proxy, key, method, filled_in(path), FORM)
        with log.open() as printed:
            printed.seek(before[1])
            blocked = re.findall(f"^blocked: (?!.*{NOT_A_PROVIDER}).*", printed.read(), re.MULTILINE)
        if (upstream.requests > before[0] or blocked) and not FREE.search(path):
            leaks.append((method, path, blocked[:1]))
    assert leaks == []


def test_the_queue_is_billed(proxy, caller, new_caller, upstream):
    body = {"model": "unit", "priority": 0, "messages": [{"role": "user", "content": upstream.plan()}]}
    assert send(proxy, new_caller(0).openai.api_key, "POST", "/queue/chat/completions", body)[0] == 429
    assert send(proxy, caller.openai.api_key, "POST", "/queue/chat/completions", body)[0] == 200
    assert caller.spent() == 100 + 20 * 2


def test_the_operator_may_check_a_models_health(proxy):
    assert json.loads(send(proxy, "sk-admin", "GET", "/health?model=unit")[1])["healthy_count"] == 1
