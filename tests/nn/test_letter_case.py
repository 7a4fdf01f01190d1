"""An uncased encoder is told each word's letter case."""

import random

import pytest
import torch
from tokenizers import Tokenizer, normalizers

import tiny
from fitting import fit
from ner_da import CrossDomainDataModule, Example, FineTuner, Tagger, score
from ner_da.data.words import LETTER_CASES, letter_case


def names_by_case(count, seed):
    """Any word is a name if it has a capital."""
    rng, examples = random.Random(seed), []
    for _ in range(count):
        words = rng.choices(tiny.FILLERS["news"], k=6)
        words[0] = words[0].title()
        rng.shuffle(words)
        spans = [(n, n + 1, "ORG") for n, w in enumerate(words) if w.istitle()]
        examples.append(Example.from_words(words, spans))
    return examples


@pytest.fixture(scope="module")
def uncased(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uncased")
    tiny.save_model(folder)
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=True)
    backend.save(str(folder / "tokenizer.json"))
    stage = FineTuner(Tagger.load(folder, "cpu", "32"), steps=60, lr=3e-3, head_lr=1e-2)
    return fit(stage, CrossDomainDataModule(source=names_by_case(200, 0))).tagger


def test_the_cases_of_words():
    words = {
        "lower": ["ada", "3", "北"],
        "Title": ["Ada", "I", "É2"],
        "UPPER": ["U.S."],
        "miXed": ["iPad", "@Ada"],
    }
    for case, examples in words.items():
        assert {LETTER_CASES[letter_case(word)] for word in examples} == {case}


def test_only_an_uncased_encoder_gets_them(uncased, encoder):
    assert uncased.network.encoder.cases is not None
    assert Tagger.load(encoder).network.encoder.cases is None


def test_it_learns_names_that_only_their_capitals_mark(uncased):
    gold = names_by_case(50, 1)
    assert score(gold, uncased.predict(gold))["f1"] > 0.95


@pytest.mark.parametrize(("form", "tolerance"), [("saved", 0), ("onnx", 1e-4), ("int8", 0.2)])
def test_the_cases_are_stored(uncased, form, tolerance, tmp_path):
    uncased.save(tmp_path) if form == "saved" else uncased.export(tmp_path, int8=form == "int8")
    texts = names_by_case(20, 2)
    ours, theirs = (next(each.read(texts)).words for each in (Tagger.load(tmp_path, "cpu", "32"), uncased))
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
