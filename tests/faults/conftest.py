import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.disk import Disk


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    source = Path(__file__).with_name("shim.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def disk(shim, tmp_path, monkeypatch):
    """Every process that the test starts sees it."""
    disk = Disk(tmp_path.resolve())
    monkeypatch.setenv("LD_PRELOAD", str(shim))
    monkeypatch.setenv("FAULT_ROOT", str(disk.root))
    monkeypatch.setenv("FAULT_NOTES", str(disk.notes))
    return disk
