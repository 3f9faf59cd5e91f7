"""Generates the protobuf modules and the codec, then compiles every .pyx file.

QUOTAD_SANITIZE=1 builds with AddressSanitizer and UBSan.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

sys.path.insert(0, str(Path(__file__).parent))
from codegen import generate

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if os.environ.get("QUOTAD_SANITIZE") else []

generate()

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=["csrc"],
        depends=sorted(str(header) for header in Path("csrc").glob("*.h")),
        extra_compile_args=["-O2", "-g1", *SANITIZERS],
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
    options={"build_ext": {"parallel": os.cpu_count()}},
)
