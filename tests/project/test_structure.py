"""Rules of the source tree that the linters cannot see."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from quotad.pricing.kinds import TOKEN_KINDS
from quotad.v1.errors_pb2 import ErrorReason
from quotad.v1.usage_pb2 import Usage

ROOT = Path(__file__).parents[2]


CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]


@pytest.mark.parametrize("contract", [one for one in CONTRACTS if "layers" in one], ids=lambda one: one["name"])
def test_cython_imports_point_down_too(contract):
    [package] = contract["containers"]
    top = ROOT / package.replace(".", "/")
    height = {name.strip(" ()"): -index for index, row in enumerate(contract["layers"]) for name in row.split("|")}
    imports = [
        (layer, imported)
        for path in [*top.rglob("*.pyx"), *top.rglob("*.pxd")]
        for imported in re.findall(rf"^ *(?:from|c?import) {package}\.(\w+)", path.read_text(), re.MULTILINE)
        if imported in height and (layer := path.relative_to(top).parts[0].partition(".")[0]) in height
    ]
    assert len(set(imports)) > len(height)
    assert [(layer, imported) for layer, imported in imports if height[imported] > height[layer]] == []


def test_every_count_of_tokens_in_the_proto_is_a_kind():
    fields = {field.name for field in Usage.DESCRIPTOR.fields if field.name.endswith("_tokens")}
    assert fields == {f"{kind}_tokens" for kind in TOKEN_KINDS}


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
