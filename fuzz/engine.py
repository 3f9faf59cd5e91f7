"""Runs one target under libFuzzer, in its own directory: `python -m fuzz.engine NAME FLAGS... corpus`."""

import hashlib
import importlib
import sys
from pathlib import Path

import atheris

name = sys.argv.pop(1)
with atheris.instrument_imports(include=["quotad"], enable_loader_override=False):
    target = importlib.import_module(f"fuzz.targets.{name}")

if "sanitized" not in Path(sys.modules["quotad"].__path__[0]).parts:
    sys.exit("this is not the sanitized build: use `make fuzz`")
for seed in target.seeds():
    Path("corpus", hashlib.sha1(seed).hexdigest()).write_bytes(seed)
words = getattr(target, "WORDS", ())
Path("words").write_text("".join('"{}"\n'.format("".join(f"\\x{byte:02x}" for byte in word)) for word in words))

atheris.Setup([sys.argv[0], *["-dict=words"] * bool(words), *sys.argv[1:]], target.check)
atheris.Fuzz()
