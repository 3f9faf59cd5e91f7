"""One real LiteLLM proxy, between the `openai` client and a loopback provider."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.upstream import running_upstream

# "unit" costs 1 point an input token, a quarter of that from the cache, and 2 an output token.
RATIOS = {"unit": 1, "flaky": 1, "tenfold": 10, "free": 0, "bridged": 1, "claude": 1}
PRICES = {
    "ModelRatio": RATIOS,
    "CompletionRatio": dict.fromkeys(RATIOS, 2),
    "CacheRatio": dict.fromkeys(RATIOS, 0.25),
    "CreateCacheRatio": {"claude": 1.25},
}
PROVIDERS = {"bridged": "custom_openai", "claude": "anthropic"}  # LiteLLM turns the other APIs into chat for the first.
# At the default book's prices. With each, its deployment.
LISTED = {
    "claude-opus-5-5": "anthropic/claude-opus-5-5",
    "gemini-3.1-pro-preview": "gemini/gemini-3.1-pro-preview",
    "gpt-4o": "openai/gpt-4o",
    "gpt-4.1": "openai/responses/gpt-4.1",
    "gpt-image-1": "openai/gpt-image-1",
    "tts-1": "openai/tts-1",
    "whisper-1": "openai/whisper-1",
    "rerank-v5.0-pro": "cohere/rerank-v5.0-pro",
}
# Without a database, LiteLLM takes its keys from a function. "sk-U" is user U, and "sk-U.T" is U in team T.
KEYS = """
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    user, _, team = api_key.removeprefix("sk-").partition(".")
    role = "proxy_admin" if user == "admin" else None
    return UserAPIKeyAuth(api_key=api_key, user_id=user, team_id=team or None, user_role=role)
"""


def config(upstream):
    def deployment(name):
        model = LISTED.get(name) or f"{PROVIDERS.get(name, 'openai')}/{name}"
        base = upstream.url.removesuffix("/v1") if model.startswith(("anthropic", "cohere")) else upstream.url
        route = {"model": model, "api_base": base, "api_key": "-", "max_retries": 0}
        return {"model_name": name, "litellm_params": route, "model_info": {"channel": f"via-{name}"}}

    openai_account = {"api_base": upstream.url, "api_key": "-"}
    return {
        "model_list": [deployment(name) for name in [*RATIOS, *LISTED, "unpriced"]],
        "assistant_settings": {"custom_llm_provider": "openai", "litellm_params": openai_account},
        "files_settings": [{"custom_llm_provider": "openai", **openai_account}],
        "finetune_settings": [{"custom_llm_provider": "openai", **openai_account}],
        "litellm_settings": {
            "callbacks": ["quotad.litellm.billing"],
            "telemetry": False,
            "disable_hf_tokenizer_download": True,
            "cache": True,
            "cache_params": {"type": "local", "mode": "default_off"},
        },
        "router_settings": {
            "num_retries": 0,
            "disable_cooldowns": True,
            "fallbacks": [{"flaky": ["tenfold"]}, {"free": ["tenfold"]}],
        },
        "general_settings": {
            "custom_auth": "keys.check",
            "master_key": f"sk-{uuid.uuid4().hex}",
        },
    }


class Authority:
    """A daemon that can be killed and started again at the same address."""

    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        (directory / "prices.json").write_text(json.dumps(PRICES))
        self.start()
        self.daemon.cli("prices", "import", directory / "prices.json", "--merge", "--yes")

    def start(self, *flags):
        listen = f"unix:{self.directory}/gateway.sock"
        self.daemon = self.stack.enter_context(
            running("--listen", listen, "--history", "eager", *flags, data=self.directory / "data")
        )


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    pytest.importorskip("openai", reason="the litellm extra is not installed")
    with contextlib.ExitStack() as stack:
        authority = Authority(tmp_path_factory.mktemp("litellm"), stack)
        yield authority
        authority.daemon.cli("audit")


@pytest.fixture(scope="package")
def upstream():
    with running_upstream() as upstream:
        yield upstream


@pytest.fixture(scope="package")
def proxy(authority, upstream):
    if not Path(sys.executable).with_name("litellm").exists():
        pytest.skip("the litellm extra is not installed")
    home = authority.directory
    (home / "keys.py").write_text(KEYS)
    (home / "config.yaml").write_text(json.dumps(config(upstream)))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_BLOG_POSTS": "True",
        "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
        "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_TELEMETRY_DISABLED": "True",
        "CONFIG_FILE_PATH": str(home / "config.yaml"),
        "OPENAI_API_BASE": upstream.url,
        "OPENAI_API_KEY": "-",
        "NO_GCE_CHECK": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "HF_HUB_OFFLINE": "1",
        "QUOTAD_ADDRESS": authority.daemon.address,
        "QUOTAD_TOKEN": authority.daemon.token,
    }
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-P",
        Path(__file__).with_name("confined_proxy.py"),
        str(port),
        str(upstream.server_port),
    ]
    log = home / "proxy.log"
    working = home / "kept/well/apart"  # LiteLLM imports from the directories above its working one.
    working.mkdir(parents=True, exist_ok=True)
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=working, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 300
            while not (serving := re.search(r"Uvicorn running on (\S+)", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield serving[1]
        finally:
            process.kill()


@dataclass
class Caller:
    openai: object
    authority: Authority
    account: str
    opening_quota: int

    def chat(self, prompt, model="unit", **options):
        messages = [{"role": "user", "content": prompt}]
        return self.openai.chat.completions.create(model=model, messages=messages, **options)

    def balance(self):
        return self.authority.daemon.balance(self.account)

    def spent(self):
        """Once no hold is open."""
        eventually(lambda: self.balance().held_quota == 0)
        return self.opening_quota - self.balance().balance_quota


@pytest.fixture
def new_caller(proxy, authority):
    import openai

    def new_caller(quota=1_000_000, team="", **rules):
        user = uuid.uuid4().hex
        account = authority.daemon.create(f"team:{team}" if team else f"user:{user}", quota, **rules)
        client = stack.enter_context(openai.OpenAI(base_url=proxy, api_key=f"sk-{user}.{team}", max_retries=0))
        return Caller(client, authority, account, quota)

    with contextlib.ExitStack() as stack:
        yield new_caller


@pytest.fixture
def caller(new_caller):
    return new_caller()
