"""Linearising and reading back loses nothing, as items and as the tokens of each kind of vocabulary."""

from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import tiny
from ner_da import Example
from ner_da.augment.linearize import Tag, delinearize, linearize
from ner_da.datamodules.tokenizer import WordTokenizer
from ner_da.nn.sampling import Grammar, Kind
from ner_da.stages.generator_vocabulary import END, GeneratorVocabulary

TYPES = ["LOC", "PER", "人 名"]
AWKWARD = ["B-PER", "I-LOC", "[SEP]", "##a", "U.S.", "Ġ", "▁", "a b", "\u3000", "\u200b", "😀", "é", "\ud800"]
ENGLISH = st.sampled_from(["Ada", "Lagos", "the", "vote", ".", *AWKWARD]) | st.text(min_size=1, max_size=5)
CHINESE = st.sampled_from([*"北京上海我在去了张三。，ＡA1", *AWKWARD]) | st.characters(min_codepoint=0x4E00)
QUICK = settings(derandomize=True, deadline=None, max_examples=100)


@st.composite
def sentences(draw):
    words = draw(st.sampled_from([ENGLISH, CHINESE]))
    runs = st.tuples(st.lists(words, min_size=1, max_size=3), st.sampled_from([None, *TYPES]))
    written, spans = [], []
    for run, label in draw(st.lists(runs, min_size=1, max_size=6)):
        spans += [(len(written), len(written) + len(run), label)] if label else []
        written += run
    return Example.from_words(written, spans)


@cache
def backend(kind):
    if kind in ("none", "wordpiece"):
        copied = Tokenizer.from_str(tiny.tokenizer().backend_tokenizer.to_str())
        copied.decoder = decoders.WordPiece()
        return None if kind == "none" else WordTokenizer(copied, None).backend
    made, is_bytes = Tokenizer(models.BPE()), kind == "bytes"
    made.pre_tokenizer = pre_tokenizers.ByteLevel(False) if is_bytes else pre_tokenizers.Metaspace()
    made.decoder = decoders.ByteLevel() if is_bytes else decoders.Metaspace()
    alphabet = pre_tokenizers.ByteLevel.alphabet() if is_bytes else []
    trainer = trainers.BpeTrainer(vocab_size=320, initial_alphabet=alphabet, show_progress=False)
    made.train_from_iterator([example.text for example in tiny.sentences("news", 50)], trainer)
    return made


def test_tags_stand_before_their_words():
    example = Example.from_words(["Omar", "Diaz", "Mei", "left"], [(0, 2, "PER"), (2, 3, "PER")])
    assert " ".join(map(str, linearize(example))) == "B-PER Omar I-PER Diaz B-PER Mei left"


@QUICK
@given(sentences())
def test_reading_back_gives_the_sentence(example):
    assert delinearize(linearize(example)) == example


@pytest.mark.parametrize("kind", ["none", "wordpiece", "bytes", "metaspace"])
@QUICK
@given(sentences())
def test_tokens_fit_the_grammar_and_read_back(kind, example):
    vocabulary = GeneratorVocabulary(example.words, TYPES, 1, backend(kind))
    tokens = vocabulary.encode(linearize(example))
    assert delinearize(vocabulary.decode(tokens)) == example
    grammar, state = Grammar(torch.tensor(vocabulary.kinds), range(len(TYPES))), torch.tensor([0])
    for token in [*tokens, END]:
        assert not grammar.forbidden(state)[0, token]
        state = grammar.advance(state, torch.tensor([token]))


@pytest.mark.parametrize("kind", ["wordpiece", "bytes", "metaspace"])
def test_words_that_a_tokenizer_can_spell_keep_its_pieces(kind):
    assert Kind.WORD not in GeneratorVocabulary(["Lagos", "vote", "Lagoste"], [], 1, backend(kind)).kinds


@pytest.mark.parametrize(
    "items",
    [
        [Tag("PER", True)],
        [Tag("PER", False), "Ada"],
        [Tag("PER", True), Tag("PER", True), "Ada"],
        [Tag("PER", True), "Ada", Tag("LOC", False), "Lagos"],
        [Tag("PER", True), "Ada", "and", Tag("PER", False), "Obi"],
    ],
)
def test_a_sequence_of_no_sentence_is_refused(items):
    with pytest.raises(ValueError, match=r"has no word|continues no entity"):
        delinearize(items)
