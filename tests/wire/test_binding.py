"""Our declarations of libnghttp2, against the library's own header."""

import re
import subprocess
from pathlib import Path

import pytest

CSRC = Path(__file__).parents[2] / "csrc"
REAL_HEADER = "#include <nghttp2/nghttp2.h>\n#include <stddef.h>\n"
TYPES = (CSRC / "nghttp2_types.h").read_text()
FUNCTIONS = (CSRC / "nghttp2_functions.h").read_text()


def compile_c(source, *flags):
    return subprocess.run(["cc", "-xc", "-", *flags], input=source, capture_output=True, text=True)


@pytest.fixture(autouse=True, scope="module")
def real_header():
    if compile_c(REAL_HEADER, "-fsyntax-only").returncode:
        pytest.skip("nghttp2/nghttp2.h is not installed")


def facts():
    """C expressions for every constant, and for the size, place and type of every member."""
    yield from re.findall(r"(NGHTTP2_\w+) =", TYPES)
    for body, name in re.findall(r"typedef \w+ \{(.*?)\} (\w+);", TYPES, re.DOTALL):
        yield f"sizeof({name})"
        for declaration in map(str.strip, body.split(";")[:-1]):
            member = re.search(r"(\w+)(\)|$)", declaration)[1]
            declared_type = re.sub(rf"\b{member}\b", "", declaration)
            yield f"offsetof({name}, {member})"
            yield f"__builtin_types_compatible_p(__typeof__((({name} *)0)->{member}), {declared_type})"


def evaluate(header, expressions, program):
    prints = "".join(f'printf("%ld\\n", (long)({expression}));' for expression in expressions)
    compiled = compile_c(f"#include <stdio.h>\n{header}\nint main(void) {{ {prints} }}", "-o", program)
    assert compiled.returncode == 0, compiled.stderr
    return dict(zip(expressions, subprocess.check_output([program]).split(), strict=True))


def check_signatures(functions):
    same = "_Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);"
    declared = compile_c(REAL_HEADER, "-E").stdout
    optional = re.findall(r"F(\(\w+, (\w+), .*\))", functions.partition("QUOTAD_NGHTTP2_OPTIONAL")[2])
    checks = "QUOTAD_NGHTTP2_REQUIRED(SAME)" + "".join(f" SAME{entry}" for entry, name in optional if name in declared)
    header_first = '_Static_assert(offsetof(nghttp2_frame, hd) == 0, "hd");'
    source = f"{REAL_HEADER}{functions}\n#define SAME(result, name, parameters) {same}\n{checks}{header_first}"
    return compile_c(source, "-fsyntax-only")


def test_constants_and_layouts_match(tmp_path):
    expressions = list(facts())
    assert "offsetof(nghttp2_mem, realloc)" in expressions
    assert evaluate(TYPES, expressions, tmp_path / "ours") == evaluate(REAL_HEADER, expressions, tmp_path / "real")


def test_signatures_match():
    compiled = check_signatures(FUNCTIONS)
    assert compiled.returncode == 0, compiled.stderr


def test_a_wrong_signature_is_caught():
    assert "nghttp2_session_mem_recv" in check_signatures(FUNCTIONS.replace("F(ssize_t,", "F(int,")).stderr
