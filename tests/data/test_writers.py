import io
import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ner_da.data.example import Entity, Example
from ner_da.data.readers import ReadOptions, read
from ner_da.data.writers import with_tokens, write

ROUND_TRIP = settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck), database=None
)
LABELS = ["PER", "geo-loc", "Book title", "地名"]
WORDS = [
    "Ada",
    "Zoë",
    "😀",
    "𠮷",
    "北",
    "#",
    '"',
    '""',
    '"a""b"',
    ",",
    ";",
    "O",
    "B-PER",
    "7",
    "tag",
    "token",
    "{",
    "[",
]


@st.composite
def examples(draw, overlapping):
    words = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=8))
    edges = st.tuples(st.integers(0, len(words) - 1), st.integers(1, 3), st.sampled_from(LABELS))
    spans = {
        (first, min(first + length, len(words)), label) for first, length, label in draw(st.lists(edges))
    }
    example = Example.from_words(words, spans, annotated=draw(st.sampled_from([None, frozenset(LABELS)])))
    example = example if overlapping else example.aligned()
    return example.without_labels() if draw(st.integers(0, 5)) == 0 else example


def written(examples, format):
    file = io.StringIO()
    write(examples, file, format)
    return file.getvalue()


@ROUND_TRIP
@given(st.lists(examples(overlapping=False), max_size=4))
def test_columns_round_trip(save, originals):
    assert read(save(written(originals, "columns"))) == originals


@pytest.mark.parametrize("format", ["jsonl", "doccano", "label-studio"])
@ROUND_TRIP
@given(st.lists(examples(overlapping=True), max_size=4))
def test_spans_and_fields_round_trip(save, format, originals):
    originals = [replace(x, meta={"id": n, "source": {"page": n}}) for n, x in enumerate(originals)]
    path = save(written(map(with_tokens, originals) if format == "jsonl" else originals, format))
    copies = read(path, ReadOptions(predictions=True))
    assert [(x.text, x.entities, x.annotated, x.meta) for x in copies] == [
        (x.text, x.entities, x.annotated, x.meta) for x in originals
    ]
    assert format != "jsonl" or copies == originals


def test_a_prediction_is_one_line_with_scores_and_reads_back(save):
    entity = Entity(2, 5, "PER", "Zoë", 0.5)
    example = replace(Example.from_text("😀 Zoë\u2028", []), entities=(entity,), meta={"lang": "nl", "id": 4})
    (line,) = written([example], "jsonl").splitlines()
    assert json.loads(line) == {"id": 4, "text": example.text, "entities": [entity._asdict()], "lang": "nl"}
    assert read(save(line)) == [example]


def test_doccano_gets_the_units_that_its_editor_counts():
    assert json.loads(written([Example.from_text("😀 Ada", [(2, 5, "PER")])], "doccano"))["label"] == [
        [3, 6, "PER"]
    ]


def test_columns_split_words_and_say_what_they_cannot_hold(caplog):
    example = Example.from_text("Lagosian bank", [(0, 5, "LOC"), (0, 3, "X")])
    assert written([example], "columns") == "Lagos\tB-LOC\nian\tO\nbank\tO\n\n"
    assert "left out 1 entities" in caplog.text
