import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForTokenClassification, AutoTokenizer

import tiny
from ner_da import Example, NerDaError, Tagger
from ner_da.data.tags import TagDecoder, parse_tag

BIO = ["I-LOC", "B-PER", "O", "I-PER", "B-LOC"]
WORDS = ["Ada", "flew", "from", "New", "Delhi", "to", "Oslo", "again", "!"]


def classifier(folder, labels, kind="bert"):
    settings = {"id2label": dict(enumerate(labels)), "initializer_range": 0.3}
    return tiny.save_model(folder, kind, AutoModelForTokenClassification, **settings)


def own_logits(folder, words):
    """What transformers gives for the first piece of each word."""
    inputs = tiny.tokenizer()(words, is_split_into_words=True, return_tensors="pt")
    logits = AutoModelForTokenClassification.from_pretrained(folder)(inputs["input_ids"]).logits[0]
    return logits[[inputs.word_ids().index(number) for number in range(len(words))]].detach()


def emissions(tagger, words):
    # Neighbours, so that packing and padding take part.
    examples = [Example.from_words(part) for part in (words, words * 3, words[:2])]
    return next(tagger.read(examples)).words[: len(words)]


@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "distilbert", "modernbert", "electra", "mpnet", "deberta-v2"]
)
def test_an_imported_head_gives_its_own_logits_also_after_saving(tmp_path, kind):
    folder = classifier(tmp_path / "given", BIO, kind)
    tagger = Tagger.load(folder, "cpu", "32")
    order = [BIO.index(tag) for tag in ["O", *(f"{p}-{name}" for name in tagger.types for p in "BI")]]
    tagger.save(tmp_path / "saved")
    for each in (tagger, Tagger.load(tmp_path / "saved", "cpu", "32")):
        torch.testing.assert_close(
            emissions(each, WORDS), own_logits(folder, WORDS)[:, order], atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("prefixes", ["BSIE", "BUIL", "BSME"])
def test_the_tags_of_a_longer_scheme_add_up(tmp_path, prefixes):
    folder = classifier(tmp_path, ["O", *(f"{prefix}-PER" for prefix in prefixes)])
    own = own_logits(folder, WORDS).softmax(1)
    expected = torch.stack([own[:, 0], own[:, 1:3].sum(1), own[:, 3:].sum(1)], 1)
    torch.testing.assert_close(emissions(Tagger.load(folder, "cpu", "32"), WORDS).softmax(1), expected)


@pytest.mark.parametrize("labels", [["I-PER", "I-LOC", "O"], ["PER", "LOC", "O"]])
def test_an_io_model_gives_the_runs_of_its_best_tags(tmp_path, labels):
    folder, words = classifier(tmp_path, labels), WORDS * 4
    expected = TagDecoder().decode([parse_tag(labels[row]) for row in own_logits(folder, words).argmax(1)])
    predicted = Tagger.load(folder, "cpu", "32").predict(Example.from_words(words))
    assert any(last - first > 1 for first, last, _ in expected)
    assert predicted.word_spans() == expected


def test_labels_that_are_not_tags_are_refused(tmp_path):
    with pytest.raises(NerDaError, match="id2label"):
        Tagger.load(classifier(tmp_path, ["LABEL_0", "LABEL_1"]))


@pytest.mark.parametrize("lost", ["classifier.weight", "bert.encoder.layer.1.output.dense.weight"])
def test_missing_weights_are_not_made_up(tmp_path, lost):
    weights = load_file(f"{classifier(tmp_path, BIO)}/model.safetensors")
    save_file({k: w.clone() for k, w in weights.items() if k != lost}, tmp_path / "model.safetensors")
    with pytest.raises(NerDaError, match=lost):
        Tagger.load(tmp_path)


@pytest.mark.weights
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_words_encode_as_running_text_does(name):
    words = ["Ada", "Okonkwo", "flew", "to", "São", "Paulo", "in", "1999", "."]
    pieces, _ = Tagger.load(name).tokenizer.encode(words)
    running = AutoTokenizer.from_pretrained(name)(" ".join(["so", *words]), add_special_tokens=False)
    assert pieces.tolist() == running["input_ids"][1:]


@pytest.mark.weights
def test_chinese_bert_reads_capitals_and_full_width_letters():
    tokenizer = Tagger.load("google-bert/bert-base-chinese").tokenizer
    pieces, counts = tokenizer.encode(Example.from_text("他在IBM和ＮＢＡ工作“２年”").words)
    assert tokenizer.special.unknown not in pieces and set(counts) == {1}


@pytest.mark.weights
def test_a_published_tagger_finds_whole_names():
    entities = Tagger.load("dslim/bert-base-NER").predict("Ada Okonkwo flew to São Paulo.").entities
    assert [(e.text, e.label) for e in entities] == [("Ada Okonkwo", "PER"), ("São Paulo", "LOC")]
