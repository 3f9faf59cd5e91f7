"""Rules of the source tree that the linters cannot see."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from quotad.v1.errors_pb2 import ErrorReason

ROOT = Path(__file__).parents[2]


def test_cython_imports_point_down_too():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    height = {name.strip(" ()"): -index for index, row in enumerate(contracts[0]["layers"]) for name in row.split("|")}
    imports = [
        (path.relative_to(ROOT).parts[1], imported)
        for path in [*ROOT.glob("quotad/**/*.pyx"), *ROOT.glob("quotad/**/*.pxd")]
        for imported in re.findall(r"^from quotad\.(\w+)", path.read_text(), re.MULTILINE)
        if imported in height
    ]
    assert ("ledger", "pricing") in imports
    assert [(package, imported) for package, imported in imports if height[imported] > height[package]] == []


def test_every_reason_that_python_refuses_with_is_in_the_proto():
    used = {
        reason
        for path in [*ROOT.glob("quotad/**/*.py"), *ROOT.glob("quotad/**/*.pyx")]
        for reason in re.findall(r'Refused\(\s*"(\w+)"', path.read_text())
    }
    assert "UNKNOWN_ACCOUNT" in used
    assert used <= {name.removeprefix("ERROR_REASON_") for name in ErrorReason.keys()}  # noqa: SIM118


@pytest.mark.skipif(not shutil.which("buf"), reason="buf is not installed")
def test_the_protos_are_clean_under_buf_lint():
    linted = subprocess.run(["buf", "lint"], cwd=ROOT, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
