import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tiny
from ner_da import Example, NerDaError, Tagger

PARTS = [
    "Ada",
    "New Delhi",
    "Acme",
    "said",
    " ",
    " ",
    "\n",
    "\u200b",
    "\u00ad",
    "\ufeff",
    "\0",
    "\ud83d",
    "👩‍👩‍👧",
]
PARTS += ["e\u0301", "北京", "。", "[SEP]", "\u3000", "x" * 200]
TEXTS = st.lists(st.sampled_from(PARTS) | st.characters(), max_size=30).map("".join)


def found(example):
    return [(entity.text, entity.label) for entity in example.entities]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(texts=st.lists(TEXTS, max_size=4))
def test_entities_are_ordered_slices_of_the_given_text(tagger, texts):
    results = tagger.predict(texts)
    assert [result.text for result in results] == texts
    for result in results:
        position = 0
        for start, end, label, text, score in result.entities:
            assert position <= start < end and text == result.text[start:end]
            assert label in tagger.types and 0 <= score <= 1
            position = end


def test_empty_texts_keep_their_place(tagger):
    results = tagger.predict(["", "talks with Ada ended .", " \n"])
    assert list(map(found, results)) == [[], [("Ada", "PER")], []]
    assert tagger.predict("").entities == () and tagger.predict([]) == []


@pytest.mark.parametrize("invisible", ["\u200b", "\u00ad", "\ufeff", "\0"])
def test_a_word_without_pieces_shifts_nothing(tagger, invisible):
    example = Example.from_words([invisible, "talks", "with", "Ada", "ended", "in", "Oslo", "."])
    assert found(tagger.predict(example))[-2:] == [("Ada", "PER"), ("Oslo", "LOC")]
    assert len(tagger.marginals([example])[0]) == 8


def test_chinese_is_tagged_by_character(trained):
    tagger = Tagger.load(trained)
    with torch.no_grad():
        tagger.network.head.linear.bias[1] = 100  # Every word opens an entity.
    text = "𠮷在 北京Ａ1。"
    assert [entity.text for entity in tagger.predict(text).entities] == list(text.replace(" ", ""))


def test_a_long_text_is_tagged_evenly_to_its_end(tagger):
    sentences = tiny.sentences("news", 600, seed=5)
    text, gold = "", []
    for sentence in sentences:
        gold += [(len(text) + e.start, len(text) + e.end, e.label) for e in sentence.entities]
        text += sentence.text + " "
    predicted = {entity[:3] for entity in tagger.predict(text).entities}
    for part in (gold[:100], gold, gold[-100:]):
        assert len(predicted.intersection(part)) > 0.8 * len(part)


@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_results_do_not_depend_on_the_batch(trained, precision):
    tagger = Tagger.load(trained, "cpu", precision)
    texts = [example.text for example in tiny.sentences("chat", 150)]
    texts.append(" ".join(texts[:40]))
    together = tagger.predict(texts)
    for others in (map(tagger.predict, texts), tagger.predict(texts[::-1])[::-1]):
        for one, other in zip(together, others, strict=True):
            assert [e[:4] for e in one.entities] == [e[:4] for e in other.entities]
            assert [e.score for e in one.entities] == pytest.approx(
                [e.score for e in other.entities], abs=1e-5
            )


def test_stream_reads_no_further_than_it_must(tagger):
    texts = iter(["talks with Ada ended ."] * 50_000)
    assert found(next(tagger.stream(texts))) == [("Ada", "PER")]
    assert len(list(texts)) > 40_000


def test_a_notebook_shows_text_as_text(tagger):
    page = tagger.predict(["<script>alert(1)</script> talks with Ada ended ."])._repr_html_()
    assert "<script>" not in page and "&lt;" in page and "<mark" in page


def test_misuse_is_explained(tagger, encoder):
    with pytest.raises(NerDaError, match="from_words"):
        tagger.predict([["Ada", "left"]])
    with pytest.raises(NerDaError, match="Train it first"):
        Tagger.load(encoder).predict("Ada")
