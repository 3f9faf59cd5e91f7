"""Generates the protobuf modules and the codec, then compiles every .pyx file.

QUOTAD_SANITIZE=1 builds with AddressSanitizer and UBSan.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from codegen import generate

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if os.environ.get("QUOTAD_SANITIZE") else []


class BuildOnce(build_ext):
    """pip's editable install compiles in a new directory each time. This shares one with `make build`."""

    def finalize_options(self) -> None:
        super().finalize_options()
        if self.editable_mode or self.inplace:
            self.build_lib, self.build_temp = "build/in-place", "build/objects"


generate()

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=["csrc"],
        depends=sorted(str(header) for header in Path("csrc").glob("*.h")),
        extra_compile_args=["-O2", "-g1", "-Wno-unused-function", *SANITIZERS],
        extra_link_args=SANITIZERS,
    )
    for source in sorted(Path("quotad").rglob("*.pyx"))
]

setup(
    packages=find_packages(include=["quotad*"]),
    package_data={"": ["*.pyi", "py.typed", "*.json", "*.toml"]},
    include_package_data=False,
    ext_modules=cythonize(  # type: ignore[no-untyped-call]
        extensions,
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "auto_pickle": False, "binding": False},
    ),
    cmdclass={"build_ext": BuildOnce},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
