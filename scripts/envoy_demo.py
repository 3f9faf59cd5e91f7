"""`make envoy`: bills a few requests through real Envoy to a loopback provider, and keeps serving."""

import contextlib
import json
import sys
import time
from http.client import HTTPConnection
from typing import Any

from benchmarks.envoy_stack import Stack, running_stack

PATH = "/v1/chat/completions"
REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}


def call(stack: Stack, title: str, lines: int = 10_000, **more: Any) -> None:
    with contextlib.closing(HTTPConnection("127.0.0.1", stack.envoy.port)) as connection:
        connection.request("POST", PATH, json.dumps(REQUEST | more), {"authorization": f"Bearer {stack.key}"})
        with connection.getresponse() as response:
            answer = b"".join(response.readline() for _ in range(lines)).decode()
    outcome = f"{answer.count(' word')} words" if response.status == 200 else answer
    print(f"\n{title}: {response.status}, {outcome}")
    time.sleep(0.2)


def main() -> None:
    with running_stack("--credit", "0.01usd", history="eager") as stack:
        print("acme has one cent, and a key.")
        call(stack, "A stream of 200 words", stream=True, max_tokens=200)
        call(stack, "A caller who hangs up", lines=100, stream=True, max_tokens=500, user="slow")
        call(stack, "2,000 words, cut to what is left", max_tokens=2000)
        call(stack, "One more")
        print(f"\n$ quotad log\n{stack.command('log')}")
        stack.command("account", "credit", "acme", "5usd", "--id", "top-up")
        print("\nacme now has $5 more. Try these, and stop with Ctrl-C:\n")
        print(f"  curl -H 'authorization: Bearer {stack.key}' -d '{json.dumps(REQUEST)}' {stack.envoy.url}{PATH}")
        print(f"  curl -H 'authorization: Bearer {stack.key}' {stack.envoy.url}/quotad/balance")
        print(f"  .venv/bin/quotad log --data {stack.daemon.data}")
        with contextlib.suppress(KeyboardInterrupt):
            if sys.stdin.isatty():
                stack.envoy.process.wait()


if __name__ == "__main__":
    main()
