import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.docs.reader import Reader
from tests.support.upstream import running_upstream


@pytest.fixture
def reader(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("files"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("QUOTAD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with contextlib.ExitStack() as stack:
        yield Reader(stack, monkeypatch)


@pytest.fixture
def upstream(monkeypatch):
    """Where the pages' OpenAI clients send their requests."""
    pytest.importorskip("openai", reason="`make providers` has not been run")
    with running_upstream() as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
        monkeypatch.setenv("OPENAI_API_KEY", "-")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield upstream
