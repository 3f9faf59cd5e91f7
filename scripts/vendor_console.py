"""Copies Preact and HTM from npm into the console, so that installing quotad needs no Node. Needs npm."""

import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "quotad/console/static/vendor"
PACKAGES = {
    "preact@11.3.0": {"dist/preact.mjs": "preact.js", "hooks/dist/hooks.mjs": "hooks.js", "LICENSE": "preact.LICENSE"},
    "htm@3.1.1": {"dist/htm.mjs": "htm.js", "LICENSE": "htm.LICENSE"},
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for package, files in PACKAGES.items():
            packed = subprocess.check_output(["npm", "pack", "--silent", package], cwd=scratch, text=True).strip()
            with tarfile.open(Path(scratch, packed)) as archive:
                archive.extractall(scratch, filter="data")
            for source, target in files.items():
                text = Path(scratch, "package", source).read_text().replace('from"preact"', 'from"./preact.js"')
                (VENDOR / target).write_text(re.sub(r"//# sourceMappingURL=.*\n?", "", text))


if __name__ == "__main__":
    main()
