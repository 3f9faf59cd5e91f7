"""Runs LiteLLM's proxy so that it can reach nothing but the loopback provider.

python confined_proxy.py PORT PROVIDER_PORT
"""

import json
import os
import re
import socket
import sys
from pathlib import Path

import uvicorn

port, provider_port = map(int, sys.argv[1:])
PROVIDER = ("127.0.0.1", provider_port)


def confine(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        wanted = arguments[1]
    elif event == "socket.getaddrinfo":
        wanted = (arguments[0], int(arguments[1] or 0))
    elif event in ("socket.gethostbyname", "subprocess.Popen", "os.system"):
        wanted = arguments[0]
    else:
        return
    if wanted not in (PROVIDER, ("127.0.0.1", port)):
        print("blocked:", wanted, flush=True)
        raise socket.gaierror(socket.EAI_FAIL, "the proxy under test is confined")


def routes_of(app):
    """With those that the schema hides, and those that are loaded on first use."""
    from fastapi.routing import iter_route_contexts

    listed = {(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods}
    mounted = [route for route in iter_route_contexts(app.routes) if route.path]
    every = listed | {(method, route.path) for route in mounted for method in route.methods or ["WEBSOCKET"]}
    return {(method, re.sub(r":\w+\}", "}", path)) for method, path in every if method not in ("HEAD", "OPTIONS")}


sys.addaudithook(confine)
from litellm.proxy.proxy_server import app  # noqa: E402

Path(os.environ["HOME"], "routes.json").write_text(json.dumps(sorted(routes_of(app))))
# uvloop would connect without telling the audit hook.
uvicorn.run(app, host="127.0.0.1", port=port, loop="asyncio", access_log=False)
