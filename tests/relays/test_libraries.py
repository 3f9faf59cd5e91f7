"""The billing code in a user's own project, set up as the manual says."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.calls import standing
from tests.support.daemon import running
from tests.support.relays import CLIENTS, build, run

ROOT = CLIENTS.parent
RATIOS = {"gpt-4o": 1.25, "unit": 1, "tenfold": 10}
EXAMPLE_COST = (1200 + 300 * 4) * 5 // 4


@pytest.fixture
def daemon(tmp_path):
    (tmp_path / "prices.json").write_text(
        json.dumps({"ModelRatio": RATIOS, "CompletionRatio": dict.fromkeys(RATIOS, 4)})
    )
    with running("--prices", tmp_path / "prices.json") as daemon:
        daemon.create("alice", 100_000)
        yield daemon


def block(kind):
    return re.search(rf"```{kind}\n(.*?)```", (ROOT / "docs/integrate/go-and-node.md").read_text(), re.DOTALL)[1]


def reaching(daemon):
    return {"QUOTAD_ADDRESS": daemon.address, "QUOTAD_TOKEN": daemon.token}


def test_a_separate_go_module_imports_the_package(daemon, tmp_path):
    build("go")
    clone, module = tmp_path / "clone", tmp_path / "gateway"
    shutil.copytree(CLIENTS / "go", clone / "clients/go", ignore=shutil.ignore_patterns("gen", "bin"))
    shutil.copytree(ROOT / "proto", clone / "proto")
    shutil.copy(ROOT / "buf.yaml", clone)
    shutil.copytree(Path(__file__).with_name("consumer"), module)
    (module / "main.go").write_text(block("go"))
    run(["go", "mod", "init", "example.com/gateway"], module)
    run(["sh", "-ec", block("sh")], module, QUOTAD_CLONE=clone)

    assert run(["go", "run", "."], module, **reaching(daemon)) == f"charged {EXAMPLE_COST}\n"
    assert standing(daemon, "alice")[:2] == (100_000 - EXAMPLE_COST, 0)

    tests = re.findall(r"^func (Test\w+)", (module / "billing_test.go").read_text(), re.MULTILINE)
    for name in tests:
        daemon.create(name, 1000)
    assert run(["go", "test", "-v", "-vet=off"], module, **reaching(daemon)).count("--- PASS") == len(tests)


def test_a_separate_node_project_uses_the_billing_files(daemon, tmp_path):
    build("node")
    (tmp_path / "src").mkdir()
    for name in ("package.json", "src/billing.js", "src/connection.js"):
        shutil.copy(CLIENTS / "node" / name, tmp_path / name)
    shutil.copytree(CLIENTS / "node/gen", tmp_path / "gen")
    (tmp_path / "node_modules").symlink_to(CLIENTS / "node/node_modules")
    (tmp_path / "main.js").write_text(block("js"))
    assert run(["node", "main.js"], tmp_path, **reaching(daemon)) == f"charged {EXAMPLE_COST}\n"
    assert standing(daemon, "alice")[:2] == (100_000 - EXAMPLE_COST, 0)
