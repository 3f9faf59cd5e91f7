"""deploy/nginx, with only its ports, paths and secrets changed."""

import base64
import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.access import unique
from tests.support.calls import eventually
from tests.support.web import url_of

EXAMPLE = Path(__file__).parents[2] / "deploy/nginx"
MODULES = [Path("/usr/lib/nginx/modules", name) for name in ("ndk_http_module.so", "ngx_http_lua_module.so")]
NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
COMPLETION = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}}

pytestmark = pytest.mark.skipif(not (NGINX and MODULES[1].exists()), reason="nginx with Lua is not installed")


@contextlib.contextmanager
def nginx(daemon, account, scratch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (scratch / "users").write_text(f"{account}:{{PLAIN}}secret\n")
    shutil.copy(EXAMPLE / "bill.lua", scratch)
    example = (EXAMPLE / "quotad.conf").read_text()
    changes = {
        "127.0.0.1:8050": urlsplit(url_of(daemon)).netloc,
        "127.0.0.1:8080": f"127.0.0.1:{port}",
        "127.0.0.1:8000/": f"unix:{scratch}/provider:/",
        "/etc/nginx/quotad": str(scratch),
        "GATEWAY_TOKEN": daemon.token,
    }
    for old, new in changes.items():
        example = example.replace(old, new)
    provider = f"server {{ listen unix:{scratch}/provider; return 200 '{json.dumps(COMPLETION)}'; }}"
    places = "".join(f"{kind}_temp_path {scratch};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (scratch / "nginx.conf").write_text(
        "".join(f"load_module {module};" for module in MODULES)
        + f"daemon off; master_process off; pid {scratch}/pid; events {{}}"
        + f"http {{ access_log off; {places}\n{example} {provider} }}"
    )
    with subprocess.Popen([NGINX, "-e", "stderr", "-c", scratch / "nginx.conf"]) as process:
        try:
            eventually((scratch / "pid").exists)
            yield port
        finally:
            process.terminate()


def test_nginx_bills_a_completion_and_passes_a_refusal_on(site, tmp_path_factory):
    account = site.admin.create(unique(), 100)
    login = {"Authorization": "Basic " + base64.b64encode(f"{account}:secret".encode()).decode()}

    def chat(headers=login, **fields):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps({"model": "unit", **fields}), headers)
            response = connection.getresponse()
            return response.status, response.read()

    with nginx(site.daemon, account, tmp_path_factory.mktemp("n")) as port:
        assert chat(max_completion_tokens=50) == (200, json.dumps(COMPLETION).encode())
        assert chat(max_completion_tokens=500)[0] == 429
        assert chat(max_completion_tokens=5, stream=True)[0] == 400
        assert chat({}, max_completion_tokens=5)[0] == 401
    balance = site.daemon.balance(account)
    assert (balance.balance_quota, balance.held_quota) == (89, 0)
