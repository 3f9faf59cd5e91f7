"""The same rows give the same report, however they were saved."""

import csv
import gzip
import io
import json
import tracemalloc

import pytest

from quotad.importers.reconcile.exports import MAX_ROW_CHARS, read_records

OTHER = {"model_ratio": 2.5, "completion_ratio": 4, "group_ratio": 0.8, "admin_info": {"use_channel": ["1", "2"]}}
ROWS = [
    {
        "id": number,
        "type": 2,
        "content": 'a "quoted", two-line\nnote',
        "model_name": "chat",
        "quota": 2800 * number,
        "prompt_tokens": 1000 * number,
        "completion_tokens": 100 * number,
        "group": "会员",
        "other": json.dumps(OTHER),
    }
    for number in (1, 2, 3)
]


def page(rows):
    return {"success": True, "message": "", "data": {"page": 1, "page_size": 2, "total": 3, "items": rows}}


def table(rows=ROWS, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(ROWS[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


FORMS = {
    "page": json.dumps(page(ROWS), ensure_ascii=False),
    "older page": json.dumps({"success": True, "data": ROWS}, indent=2),
    "array": json.dumps(ROWS),
    "array of pages": json.dumps([page(ROWS[:2]), page(ROWS[2:])]),
    "pages end to end": json.dumps(page(ROWS[:2])) + json.dumps(page(ROWS[2:]), indent=1),
    "lines": "".join(json.dumps(row) + "\r\n\r\n" for row in ROWS),
    "a database tool's JSON": json.dumps({"RECORDS": [{key: str(cell) for key, cell in row.items()} for row in ROWS]}),
    "other as an object": json.dumps([row | {"other": OTHER} for row in ROWS]),
    "PowerShell": json.dumps(page(ROWS), ensure_ascii=False).encode("utf-16"),
    "csv": table(),
    "Excel": table(delimiter=";").encode("utf-8-sig"),
    "tabs": table(delimiter="\t", lineterminator="\n"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "title and blank rows": "Usage, March\n\n" + table().replace("model_name", "Model Name") + ",,,\n",
    "two files joined": table(ROWS[:1]) + table(ROWS[1:]),
    "pandas' floats": json.dumps([row | {"id": float(row["id"]), "quota": float(row["quota"])} for row in ROWS]),
    "grouped digits": table([row | {"quota": f"{row['quota']:,}"} for row in ROWS]),
}


def findings(result):
    return [(row["id"], row["group"], row["logged_quota"], row["quota"]) for row in json.loads(result.stdout)["rows"]]


EXPECTED = [(str(number), "会员", 2800 * number, 1400 * number) for number in (1, 2, 3)]


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_forms(run, content):
    assert findings(run(content, "--json")) == EXPECTED


@pytest.mark.parametrize("padding", [0, MAX_ROW_CHARS // 2], ids=["small", "read in pieces"])
def test_a_page_of_a_longer_log_says_so(run, padding):
    longer = {"data": {"items": [ROWS[0] | {"content": "x" * padding}] * 10, "total": 250}}
    assert "240 NOT CHECKED: the log has 250 rows" in run(json.dumps(longer), "--summary").stdout
    assert "NOT CHECKED" not in run(FORMS["array of pages"]).stdout


def test_gzip(run):
    assert findings(run(gzip.compress(table().encode()), "--json", name="log.csv.gz")) == EXPECTED


BIG_PAGE = json.dumps(page(ROWS * 6000), indent=1)
BAD_FILES = {
    "neither JSON nor a table": "",
    "it has no rows": json.dumps(page([])),
    "an error from new-api in place of rows: 'no access'": '{"success": false, "message": "no access"}',
    "line 2: invalid JSON": json.dumps(ROWS[0]) + "\n" + json.dumps(ROWS[1])[:-9],
    "line 50001: invalid JSON": "\n".join(line + "?" * (n == 50000) for n, line in enumerate(BIG_PAGE.split("\n"))),
    "cut short": json.dumps(ROWS)[:-1],
    "nested over 32": "[" * 100_000,
    "nested over 32 deep": '{"a":' * 100_000,
    "a row is over": json.dumps(ROWS[0] | {"a": ["x" * 1000] * 5000}),
    "a line is over": table() + "x" * MAX_ROW_CHARS,
    "column named other": table().replace("other", "extra"),
    "save the file as UTF-8": table().encode("gbk"),
}


@pytest.mark.parametrize(("cause", "content"), BAD_FILES.items(), ids=BAD_FILES)
def test_a_bad_file_names_the_cause(run, cause, content):
    result = run(content, "--summary")
    assert result.exit_code == 1
    assert cause in result.stderr


def test_a_row_with_missing_cells_is_not_guessed_at(run):
    result = run(table() + "4,2,,chat,5,1,1\n")
    assert "line 8: unreadable: it has 7 cells, and the header has 9" in result.stdout


def test_one_large_document_is_read_in_pieces(tmp_path):
    path = tmp_path / "log.json"
    path.write_text(json.dumps(page([ROWS[0] | {"content": "x" * 10_000}] * 4000)))
    tracemalloc.start()
    try:
        assert sum(record.fields["quota"] for record in read_records(path)) == 2800 * 4000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()
