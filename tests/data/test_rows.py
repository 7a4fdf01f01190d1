import json

import pytest

from ner_da.data.example import UNLABELED, Example
from ner_da.data.readers import ReadOptions, read
from ner_da.data.tags import spans_to_tags
from ner_da.errors import NerDaError

DATASET = [
    Example.from_words(
        ["😀", "Zoë", "Ångström", "left", "São", "Paulo", "."], [(1, 3, "PER"), (4, 6, "LOC")]
    ),
    Example.from_words(list("李明在北京😀。"), [(0, 2, "PER"), (3, 5, "LOC")]),
    Example.from_words(["Nothing", "here", "."]),
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def units(example, offset):
    return len(example.text[:offset].encode("utf-16-le")) // 2


def tags(example):
    return spans_to_tags(example.word_spans(), len(example.words))


def spans(example):
    return [{"start": e.start, "end": e.end, "label": e.label} for e in example.entities]


def regions(example, offset=lambda example, offset: offset):
    return [
        {
            "start": offset(example, e.start),
            "end": offset(example, e.end),
            "text": e.text,
            "labels": [e.label],
        }
        for e in example.entities
    ]


def task(example, *offset):
    result = [{"type": "labels", "value": region} for region in regions(example, *offset)]
    return {"data": {"ner": example.text}, "annotations": [{"result": [*result, {"type": "relation"}]}]}


def inline(example):
    text = example.text
    for e in reversed(example.entities):
        text = f"{text[: e.start]}{{{{{e.label}:{e.text}}}}}{text[e.end :]}"
    return text + "\n"


def each(row):
    return lines(map(row, DATASET))


FILES = {
    "columns": "\n".join("".join(map("{}\t{}\n".format, x.words, tags(x))) for x in DATASET),
    "jsonl": each(lambda x: {"text": x.text, "entities": spans(x)}),
    "doccano": each(lambda x: {"text": x.text, "label": [e[:3] for e in x.entities]}),
    "doccano in UTF-16": each(
        lambda x: {
            "text": x.text,
            "entities": [
                {"start_offset": units(x, e.start), "end_offset": units(x, e.end), "label": e.label}
                for e in x.entities
            ],
            "relations": [],
        }
    ),
    "label studio": json.dumps([task(x) for x in DATASET], indent=2),
    "label studio in UTF-16": json.dumps([task(x, units) for x in DATASET]),
    "label studio, flat": json.dumps(
        [{"text": x.text, "ner": regions(x), "annotation_id": 1} for x in DATASET]
    ),
    "prodigy": each(
        lambda x: {
            "text": x.text,
            "spans": spans(x),
            "tokens": [{"text": w} for w in x.words],
            "answer": "accept",
        }
    ),
    "hugging face": each(lambda x: {"tokens": x.words, "ner_tags": tags(x)}),
    "cluener": each(
        lambda x: {"text": x.text, "label": {e.label: {e.text: [[e.start, e.end - 1]]} for e in x.entities}}
    ),
    "boson": "".join(map(inline, DATASET)),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("resave", [str, lambda text: "\ufeff\n" + text.replace("\n", "\r\n") + "\r\n"])
def test_every_format_gives_identical_examples(save, name, resave):
    path = save(resave(FILES[name]))
    assert read(path, labeled=True) == DATASET
    assert [x for x in read(path, labeled=False) if x.text] == [x.without_labels() for x in DATASET]


def test_a_dataset_brings_its_tag_names():
    import datasets

    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    rows = [{"tokens": x.words, "ner_tags": list(map(names.index, tags(x)))} for x in DATASET]
    features = {"tokens": datasets.Value("string"), "ner_tags": datasets.ClassLabel(names=names)}
    features = datasets.Features({key: datasets.List(value) for key, value in features.items()})
    assert read(datasets.Dataset.from_list(rows, features)) == DATASET
    assert read(rows, ReadOptions(tag_names=names)) == DATASET
    with pytest.raises(NerDaError, match=r"item 1: .*--tag_names"):
        read(rows)


def test_a_list_can_mix_examples_rows_and_texts():
    examples = read([DATASET[0], {"Text": "Hi", "id": 7}, "Ho"])
    assert examples == [DATASET[0], Example.from_text("Hi"), Example.from_text("Ho")]
    assert examples[1].meta == {"id": 7}


def test_ambiguous_offsets_name_the_option_that_settles_them():
    rows = [{"text": "😀李明在北京", "label": [[2, 4, "PER"]]}]
    with pytest.raises(NerDaError, match=r"'明在' in code points but '李明' in UTF-16.*--offsets"):
        read(rows)
    assert read(rows, ReadOptions(offsets="utf-16"))[0].entities[0].text == "李明"
    assert read(rows, ReadOptions(offsets="code-points"))[0].entities[0].text == "明在"


def test_spans_are_trimmed_but_otherwise_kept(caplog):
    label = [[0, 4, "PER"], [4, 17, "ORG"], [12, 17, "LOC"], [12, 17, "LOC"], [18, 20, "X"], [3, 4, "X"]]
    (example,) = read([{"text": "Ada Bank of Lagos opened", "label": label}])
    assert [e.text for e in example.entities] == ["Ada", "Bank of Lagos", "Lagos", "op"]
    assert all(note in caplog.text for note in ("trimmed", "given twice", "cover no text"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"text": "Ada", "label": [[0, 9, "PER"]]}, "does not fit"),
        ({"text": "Ada", "label": [[-1, 2, "PER"]]}, "not a whole number"),
        ({"text": "Ada", "label": [[0, 3, 4]]}, "not a type's name"),
        ({"text": "Ada", "entities": [{"start": 0, "end": 2, "label": "P", "text": "Ada"}]}, "end exclusive"),
        ({"text": "Ada", "entities": "PER"}, "not a list"),
        ({"tokens": ["a", "b"], "tags": ["O"]}, "as many tags"),
        ({"tweet": "Ada"}, "--text_key"),
        (7, "neither a text"),
    ],
)
def test_a_malformed_row_is_named(save, row, cause):
    with pytest.raises(NerDaError, match=f"line 2: .*{cause}"):
        read(save(lines([{"text": "fine"}, row])))


@pytest.mark.parametrize(
    ("pattern", "asks"),
    [("x" * 20 + "." * 8, True), ("x.." * 5 + "x", True), ("xx.x." * 6, False), ("x..", False)],
)
def test_doccano_rows_that_may_be_unreviewed(pattern, asks):
    rows = [{"text": "Ada", "label": [[0, 3, "PER"]] if mark == "x" else []} for mark in pattern]
    if asks:
        with pytest.raises(NerDaError, match="--unreviewed negative"):
            read(rows)
    else:
        assert all(example.is_labeled for example in read(rows))
    assert len(read(rows, labeled=False)) == len(pattern)
    assert len(read(rows, ReadOptions(unreviewed="negative"), labeled=True)) == len(pattern)
    assert len(read(rows, ReadOptions(unreviewed="unlabeled"), labeled=True)) == pattern.count("x")


def test_label_studio_takes_neither_cancelled_annotations_nor_predictions_as_gold():
    gold = task(DATASET[0])
    (annotation,) = gold["annotations"]
    cancelled = gold | {"annotations": [annotation | {"was_cancelled": True}]}
    predicted = {"data": gold["data"], "annotations": [], "predictions": [annotation]}
    assert [x.annotated for x in read([gold, cancelled, predicted])] == [None, UNLABELED, UNLABELED]
    with pytest.raises(NerDaError, match=r"no labelled sentences.*--predictions"):
        read([predicted], labeled=True)
    assert read([predicted], ReadOptions(predictions=True)) == DATASET[:1]


def test_label_studio_prefers_the_ground_truth():
    row = task(DATASET[0])
    row["annotations"] = [
        row["annotations"][0] | {"ground_truth": True},
        {"result": [], "updated_at": "2030"},
    ]
    assert read([row]) == DATASET[:1]


def test_prodigy_keeps_only_accepted_rows():
    rows = [{"text": answer, "answer": answer} for answer in ("accept", "reject", "ignore")]
    assert read(rows) == [Example.from_text("accept", [])]


def test_boson_markup_as_the_real_file_has_it(save):
    (example,) = read(save("{{time:{{time:今天}}}}\\n{{person_name: 李明 }}\u3000到\t{{location:北京}}\n"))
    assert example.text == "今天\n 李明 \u3000到\t北京"
    assert [e.text for e in example.entities] == ["今天", "李明", "北京"]
    with pytest.raises(NerDaError, match=r"line 1: .*never closed"):
        read(save("{{PER:Ada flew\n"))


def test_fields_that_are_no_spans_are_carried():
    row = {"id": 3, "label": "positive", "labels": ["a"], "data": {"k": 1}, "tokens": 12}
    assert read([row | {"text": "Hi"}], labeled=False)[0].meta == row
