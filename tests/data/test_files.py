import io
import json
import os
import sys
import zipfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ner_da.data.readers import ReadOptions, Report, files, json_values, read, stream
from ner_da.errors import NerDaError

FUZZ = settings(
    derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck), database=None
)


def texts(source, **options):
    return [example.text for example in read(source, ReadOptions(**options), labeled=False)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, Ada", "Bye, Obi", "", "Well, well"],
        ["Plan B", "Vitamin E", "Jackie O"],
        ["Jackie O"],
        ["e-mail Ada", "call Obi"],
        ["text,label", "a good film,1", "a dull film,0"],
        ["Room 0", "Floor 0", "Gate 1"],
        ["Ada\tLagos", "Obi\tAbuja"],
        ["[1] A reference", "{sic}"],
        ["Dear {{name:first}},", "how", "are", "you"],
        ["", " ", "a\u2028b"],
    ],
)
def test_plain_text_is_taken_line_for_line(save, lines):
    assert texts(save("\n".join(lines) + "\n")) == lines


def test_units_of_plain_text(save):
    path = save("a\r\nb\r\n \r\n\r\nc\r\n")
    assert texts(path, unit="paragraph") == ["a\nb", "c"]
    assert texts(path, unit="file") == ["a\nb\n \n\nc"]


def test_a_table_of_texts_carries_its_other_columns(save):
    path = save('Reviews;\n\nid;Text\n1;"Hi; ""Ada""\nbye"\n;\n2;Ho\n', "reviews.csv")
    examples = read(path, labeled=False)
    assert [(x.text, x.meta) for x in examples] == [('Hi; "Ada"\nbye', {"id": "1"}), ("Ho", {"id": "2"})]


def test_a_table_without_a_text_column_is_not_read_as_lines(save):
    path = save("id,review\n1,Hi\n", "reviews.csv")
    with pytest.raises(NerDaError, match="--text_key"):
        texts(path)
    assert texts(path, text_key="Review") == ["Hi"]


def test_a_json_file_is_never_plain_text(save):
    with pytest.raises(NerDaError, match="line 1: not valid JSON"):
        texts(save('// exported today\n[\n{"text": "Hi"}\n]', "export.json"))


def test_a_folder_is_read_in_order_without_other_kinds_of_file(save, tmp_path, caplog):
    for name in ("b.txt", "a/c.TXT", ".hidden", "scan.pdf"):
        save(name, name)
    assert [x.meta["file"] for x in read(tmp_path)] == texts(tmp_path) == ["a/c.TXT", "b.txt"]
    assert "scan.pdf" in caplog.text


def test_a_zip_archive_is_a_folder(tmp_path):
    path = tmp_path / "export.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("one.txt", "Hi\n")
        archive.writestr("two", "Ho\n")
    assert (texts(path), texts(f"{path}!two")) == (["Hi", "Ho"], ["Ho"])


@pytest.mark.parametrize("line", ["Ada flew to Lagos, I think.", "Hello", '{"text": "Ada"}'])
def test_standard_input_gives_a_text_before_the_next_arrives(monkeypatch, line):
    source, sink = os.pipe()
    # Reading on would find no data and take that for the end, rather than hang the test.
    os.set_blocking(source, False)
    with open(source) as stdin, open(sink, "wb", buffering=0) as typed:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        examples = stream("-", labeled=False)
        typed.write(f"{line}\n".encode())
        first = next(examples)
        typed.write(f"{line}\n".encode())
        assert next(examples) == first


@pytest.mark.parametrize("content", ["", "\n\n", "Ada flew to Lagos.\n", '{"text": "Ada"}\n', "[]"])
def test_labels_can_be_required(save, content):
    with pytest.raises(NerDaError, match=r"data\.txt.*(no labelled sentences|labels are needed)"):
        read(save(content), labeled=True)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "gb18030"])
def test_another_encoding_names_its_option(save, encoding):
    path = save("Café au lait\n", encoding=encoding)
    with pytest.raises(NerDaError, match=r"not UTF-8.*--encoding .*--data.reading.encoding"):
        read(path)
    assert texts(path, encoding=encoding) == ["Café au lait"]


def test_lone_surrogates_keep_their_place(save):
    row = {"text": "\ud83d Ada", "label": [[2, 5, "PER"]], "note": "\udc00"}
    (example,) = read(save(json.dumps(row)))
    assert (example.text, example.entities[0].text, example.meta) == ("\ufffd Ada", "Ada", {"note": "\ufffd"})


def test_a_very_long_text_is_within_the_limit(save):
    assert len(read(save("word " * 100_000))[0].starts) == 100_000


def test_the_limit_applies_to_a_line_or_an_item_but_not_to_an_array(save, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE", 1000)
    monkeypatch.setattr(json_values, "MAX_LINE", 1000)
    rows = [{"data": {"text": f"text {number}"}} for number in range(5000)]
    assert texts(save(json.dumps(rows))) == [row["data"]["text"] for row in rows]
    for content in ("ok\n" + "x" * 1001, json.dumps([rows[0], {"text": "x" * 100_000}])):
        with pytest.raises(NerDaError, match=r"(line|item) 2.* limit of 1,000"):
            read(save(content))


@pytest.mark.parametrize("depth", [101, 100_000])
@pytest.mark.parametrize("wrap", ["{}", "[{}]"])
def test_deep_nesting_is_refused(save, depth, wrap):
    with pytest.raises(NerDaError, match="limit of 100 levels"):
        read(save(wrap.format('{"text": "", "x": ' + "[" * depth + "]" * depth + "}")))


@pytest.mark.parametrize("content", ['[{"text": "a"}, {"te', '[{"text": "a"},\n', '[{"text": "a"}, oops]'])
def test_a_broken_array_is_not_taken_for_a_short_one(save, content):
    with pytest.raises(NerDaError, match="item 2"):
        read(save(content))


def assert_sound(source, labeled, options=None):
    with suppress(NerDaError):
        for x in stream(source, options or ReadOptions(), labeled=labeled, report=Report(keep_going=True)):
            json.dumps([x.text, dict(x.meta), x.entities], ensure_ascii=False, allow_nan=False).encode()
            assert all(e.text and e.label and x.text[e.start : e.end] == e.text for e in x.entities)
            assert all(start < end for start, end in zip(x.starts, x.ends, strict=True))


FRAGMENTS = st.sampled_from(
    [*'\t ,;"#\n\n\n\r\0{}[]0²', "O", "B-X", "I-X", "a", "北", "😀", "token", "tag", "text", "sentence",
     "{{X:", "}}", "-DOCSTART-", " -X- _ ", "# annotated_types = X",
     "a\tO\n", "a,B-X\n", "1 a O\n", '{"text":', "\ufeff"]
)  # fmt: skip
KEYS = st.sampled_from(
    "text label labels entities spans tokens tags ner_tags data annotations predictions result value start "  # noqa: SIM905
    "end start_offset end_offset answer score type annotated_types annotation_id offsets id".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 6) | st.floats()
    | st.sampled_from(["", "O", "B-X", "a 😀b", "\ud800 a", "accept"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)  # fmt: skip
LABELED = st.sampled_from([True, False, None])


@FUZZ
@given(
    st.lists(FRAGMENTS, max_size=30).map("".join) | st.binary(max_size=30),
    st.sampled_from(["a.txt", "a.csv", "a.conll", "a.zip"]),
    LABELED,
    st.builds(
        ReadOptions,
        format=st.sampled_from([None, "columns", "table"]),
        tag_column=st.sampled_from([None, 1, 9]),
    ),
)
def test_any_file_gives_examples_or_a_message(save, content, name, labeled, options):
    assert_sound(save(content, name), labeled, options)


@FUZZ
@given(
    st.dictionaries(KEYS, VALUES, max_size=4),
    st.sampled_from([{}, {"text": "a 😀b"}, {"data": {"t": "a"}}]),
    LABELED,
)
def test_any_json_row_gives_examples_or_a_message(save, row, text, labeled):
    assert_sound(save(json.dumps(row | text)), labeled)


def zipped(names, method=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), "Ada B-PER\nflew O\n", method)
    return content.getvalue()


@pytest.mark.parametrize("name", ["/a.conll", "//a.conll", "./a.conll", "b//a.conll"])
def test_a_member_is_read_however_its_path_is_spelt(name, save):
    assert len(read(save(zipped([name, "z.conll"]), "data.zip"))) == 2


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_an_archive_with_a_wrong_byte_gives_its_text_or_our_error(method, save):
    sound = zipped(["a.conll"], method)
    for place in range(len(sound)):
        damaged = bytes([*sound[:place], sound[place] ^ 0xFF, *sound[place + 1 :]])
        with suppress(NerDaError):
            assert [example.text for example in read(save(damaged, "data.zip"))] == ["Ada flew"]
