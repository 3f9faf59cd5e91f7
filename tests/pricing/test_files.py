"""Reading price files of any form, and writing quotad's own."""

import gzip

import pytest

from quotad.importers.prices import own_form
from quotad.importers.prices.files import MAX_FILE_BYTES, PriceFileError, parse_prices, read_prices
from quotad.pricing import schema
from quotad.pricing.defaults import default_document
from tests.support.books import read

PLAIN = '{\n"ModelRatio": {"modèle": 1.5},\n"CompletionRatio": {"modèle": 4}\n}\n'
OWN = '[models."modèle"]\nmodel_ratio = 1.5\ncompletion_ratio = 4\n'
EDITED = "// Ours.\n" + PLAIN.replace("4}", '4,}, // was "3"')
RULE = "[models.m]\ninput = 1\noutput = 2\n[[models.m.rules]]\ninput = 3\noutput = 4\n"


@pytest.mark.parametrize("text", [PLAIN, OWN, EDITED, PLAIN.replace("1.5", "15.0E-1"), PLAIN.replace("1.5", '"1.50"')])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_equal_books_give_equal_bytes(text, encoding, newline):
    assert parse_prices(text.replace("\n", newline).encode(encoding)).document == read(PLAIN).document


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"ModelRatio": {"m": -1}}', "ModelRatio: 'm': -1 is negative"),
        ('{"ModelRatio": {"m": 1}, "CacheRatio": {"m": NaN}}', "CacheRatio: 'm': NaN is not a finite number"),
        ('{"ModelRatio": {"m": Infinity}}', "'m': Infinity is not a finite"),
        ('{"ModelRatio": {"m": 1e999999999}}', "'m': .* over 15 digits"),
        ('{"ModelRatio": {"m": 1e-999999999}}', "'m': .* over 60 decimal places"),
        ('{"ModelRatio": {"m": 1e99999999999999999999}}', "exponent"),
        ('{"ModelRatio": {"m": "1,5"}}', "ModelRatio: 'm': '1,5' is not a decimal number"),
        ('{"ModelRatio": {"m": true}}', "'m': true is not a number"),
        ('{"ModelRatio": {"m": null}}', "'m': null is not a number"),
        ('{"ModelRatio": {"m": 1, "m": 2}}', "'ModelRatio': 'm' is repeated"),
        ('{"ModelRatio": "{\\"m\\": 1, \\"m\\": 2}"}', "'ModelRatio': 'm' is repeated"),
        ('{"ModelRatio": {"m": 1}, "ModelRatio": {}}', "'ModelRatio' is repeated"),
        ('{"ModelRatio": {"m": 1}, "model_ratio": {}}', "ModelRatio is repeated"),
        (
            '{"ModelRatio": {"m": 1}, "CompletionRatios": {}}',
            "'CompletionRatios' is unknown. Did you mean CompletionRatio",
        ),
        ('{"ModelRatio": [1]}', "ModelRatio: expected names"),
        ('{"ModelRatio": {"m": 1}, "GroupRatio": {"vip": -0.5}}', "GroupRatio: 'vip'"),
        ('{"ModelRatio": {"\\u001b[2J": 1}}', "printable"),
        ('{"ModelRatio": {"\\ud800": 1}}', "printable"),
        ('{"ModelRatio":\n {"m": 1 "n": 2}}', "line 2, column"),
        ('{"success": false, "message": "not logged in"}', "not logged in"),
        ('{"data": [{"model_name": "m", "quota_type": 0}]}', "model 'm': model_ratio"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested over 32"),
        ('{"a":' * 100_000, "nested over 32"),
        ("a." * 100_000 + "b = 1", "nested over 32"),
        ("a = " + "[" * 100_000, "nested over 32"),
        ("", "no prices"),
        ("{}", "no prices"),
        ("model,input\nm,1", "valid TOML.*line 1.*'model,input'"),
        ("format = 3", "format 2"),
        ("[model.m]\ninput = 1", "Did you mean models"),
        ("[models.m]\nouptut = 1", "model 'm': the key 'ouptut' is unknown. Did you mean output"),
        ("[models.m]\ninput = nan", "model 'm': input: NaN"),
        ("[models.m]\ninput = 1\ninput = 2\n", "line 3"),
        ("[models.gpt-4.1]\ninput = 1", "needs quotes"),
        ("[models.m]\ncache_ratio = 1", "no model ratio"),
        ('[models.m]\nalias = "gone"', "'gone', which is not in the book"),
        (RULE, "model 'm': rule 1: it has no condition"),
        (RULE.replace("output = 4", "context_above = 9"), "rule 1: .* lacks output"),
        (RULE + 'hours = "9-17"', "rule 1: '9-17' is not a span"),
        (RULE + 'hours = "09:00-17:00"\nzone = "../etc/passwd"', "unknown time zone"),
        (RULE + 'weekdays = "monday"', "'monday' is not one of"),
        (RULE + 'service_tier = "gold"', "rule 1: .*gold"),
        (RULE + "context_above = 9\ncontext_up_to = 9", "no count is above 9"),
    ],
    ids=lambda value: value[:40],
)
def test_an_error_names_the_file_and_the_place(tmp_path, text, words):
    path = tmp_path / "prices"
    path.write_text(text)
    with pytest.raises(PriceFileError, match=f"^{path}: .*{words}"):
        read_prices(path)


def test_names_are_not_taken_for_comments_or_commas():
    assert list(read({"ModelPrice": {'a//b,}"//': 1}}).draft.models) == ['a//b,}"//']


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "huge.gz").write_bytes(gzip.compress(b" " * (MAX_FILE_BYTES + 1), 1))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(PLAIN.encode())[:-9])
    (tmp_path / "latin").write_bytes(PLAIN.encode("latin-1"))
    for name, words in {
        "huge.gz": "32 MiB",
        "cut.gz": "ended before",
        "latin": "UTF-8",
        "absent": "No such file",
    }.items():
        with pytest.raises(PriceFileError, match=f"{name}: .*{words}"):
            read_prices(tmp_path / name)


def exported_and_imported(document):
    table = schema.decode_table(document)
    assert read(own_form.write_json(table)).document == document
    return read(own_form.write(table)).document


def test_export_then_import_gives_the_same_book():
    awkward = read({"ModelRatio": {'a"b\\c #模型 😀': "1e-19"}, "GroupGroupRatio": {"a.b": {"c d": 0.5}}}).document
    assert exported_and_imported(awkward) == awkward
    assert exported_and_imported(default_document()) == default_document()


@pytest.mark.parametrize("name", ["newapi_ratio_config.json", "litellm_model_prices.json.gz"])
def test_export_then_import_of_a_public_table(shared_prices, name):
    document = read_prices(shared_prices / name).document
    assert exported_and_imported(document) == document
