import pytest

from quotad.bench import BenchError
from quotad.bench.trace import read_trace


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "trace.csv"
    path.write_bytes(text.encode(encoding))
    return [(tokens.input, tokens.output) for tokens in read_trace(path)]


@pytest.mark.parametrize(
    "text",
    [
        "TIMESTAMP,ContextTokens,GeneratedTokens\nt,1374,44\nt,5,0\n",
        "\ufeffprompt_tokens,completion_tokens\r\n1374,44\r\n5,0",
        "Output tokens\tInput tokens\n44\t1374\n0\t5\n",
        'Usage in May\n\ninput_tokens, output_tokens,\n"1,374", 44.0,\n,,\n5,0,\n\n',
        "day,input_tokens,output_tokens\n1,1.374E+03,44\n2,5,0\nTotal,1379,44\n",
        "sep=;\ninput_tokens;output_tokens\n1.374;44,00\n5;0\n",
        "input_tokens,output_tokens\n1374,44\ninput_tokens,output_tokens\n5,0\n",
    ],
)
def test_forms_of_one_trace(tmp_path, text):
    assert read(tmp_path, text) == [(1374, 44), (5, 0)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,2\n-3,4", "line 3: 'input_tokens' is '-3', not a whole number"),
        ("1.500,2", "line 2: 'input_tokens' is '1.500'"),
        ("1", "line 2: 'output_tokens' is ''"),
        ("1,1000000001", "from 0 to 1000000000"),
        ("1," + "9" * 5000, "from 0 to 1000000000"),
        ("1,374,44", "line 2: it has 3 cells under 2 headings"),
        ("1,\x1b[2J", r"'\\x1b\[2J'"),
        ("", "there are no requests"),
    ],
)
def test_bad_rows_are_named(tmp_path, rows, cause):
    with pytest.raises(BenchError, match=cause):
        read(tmp_path, f"input_tokens,output_tokens\n{rows}")


def test_missing_or_doubled_headings_are_named(tmp_path):
    with pytest.raises(BenchError, match="no such headings"):
        read(tmp_path, "1,2\n3,4\n")
    with pytest.raises(BenchError, match="keep one input and one output column"):
        read(tmp_path, "input_tokens,prompt_tokens,output_tokens\n1,2,3\n")
