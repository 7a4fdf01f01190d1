"""The sampler, and GenerativeAugmenter fitted alone."""

import logging

import pytest
import torch
from transformers import AutoModelForCausalLM

import tiny
from fitting import fit, losses
from ner_da import CrossDomainDataModule, Example, GenerativeAugmenter, Tagger
from ner_da.data.example import fold
from ner_da.nn.sampling import _choose
from ner_da.stages.generator import Generator, padded
from ner_da.stages.generator_vocabulary import END

CPU = torch.device("cpu")
SETS = {"a": tiny.sentences("news", 20), "b": tiny.sentences("chat", 20, types=("PER",))}


@pytest.fixture(scope="module", params=["lstm", "gpt2", "bert", "llama"])
def name(request, tmp_path_factory):
    if request.param == "lstm":
        return "lstm"
    return tiny.save_model(tmp_path_factory.mktemp("lm"), request.param, AutoModelForCausalLM)


@pytest.fixture
def generator(name):
    torch.manual_seed(0)
    return Generator(name, SETS, 20, CPU).eval()


def test_even_untrained_every_sample_parses_and_keeps_to_its_sets_types(generator):
    samples = generator.sample("b", 1000, seed=0)
    read = [sample for sample in samples if not isinstance(sample, str)]
    assert {entity.label for example in read for entity in example.entities} == {"PER"}
    assert all(example.words and example.annotated == {"PER"} for example in read)
    assert samples == generator.sample("b", 1000, seed=0) != generator.sample("b", 1000, seed=1)


def test_the_cache_changes_no_sample_and_finished_rows_leave(generator):
    shapes = []
    generator.model.register_forward_hook(lambda _, __, output: shapes.append(output["logits"].shape[:2]))
    cached = generator.sample("a", 64, seed=0)
    rows, widths = zip(*shapes, strict=True)
    assert set(widths) == {1} and len(rows) <= generator.max_tokens
    assert list(rows) == sorted(rows, reverse=True) and rows[-1] < 64
    generator.model.register_forward_hook(lambda _, __, output: {"logits": output["logits"]})
    assert generator.sample("a", 64, seed=0) == cached
    assert shapes[-1][1] > 1


def test_sampling_ends_though_the_model_never_does(generator):
    def never_end(_, __, output):
        output["logits"][..., END] = -1e9

    generator.model.register_forward_hook(never_end)
    assert generator.sample("a", 5, seed=0) == ["unfinished"] * 5


def test_padding_does_not_change_the_loss(generator):
    sequences = generator.sequences[:5]
    alone = sum(generator(padded([sequence])) for sequence in sequences)
    torch.testing.assert_close(generator(padded(sequences)), alone)


def test_the_small_head_keeps_the_pretrained_odds(gpt2):
    generator, original = Generator(gpt2, SETS, 5, CPU).eval(), AutoModelForCausalLM.from_pretrained(gpt2)
    origins = generator.vocabulary.origins
    tokens = [token for token, origin in enumerate(origins) if len(origin) == 1]
    pieces = [origins[token][0] for token in tokens]
    ours = generator.model(torch.tensor([tokens[:9]])).logits[..., tokens]
    theirs = original(torch.tensor([pieces[:9]])).logits[..., pieces]
    assert len(origins) < original.config.vocab_size
    torch.testing.assert_close(ours.log_softmax(-1), theirs.log_softmax(-1))


@pytest.mark.parametrize(("temperature", "top_k"), [(1.0, None), (0.5, None), (1.0, 2)])
def test_tokens_are_drawn_by_their_probability(temperature, top_k):
    scores = torch.tensor([-torch.inf, 0.0, 1.0, -torch.inf, 0.5, -torch.inf])
    chosen = _choose(scores.expand(20_000, -1), temperature, top_k, torch.Generator().manual_seed(0))
    kept = scores.masked_fill(scores < 0.5, -torch.inf) if top_k else scores
    expected = (kept / temperature).softmax(0)
    torch.testing.assert_close(chosen.bincount(minlength=6) / 20_000, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_it_adds_new_well_labelled_sentences_to_each_set(gpt2, precision):
    data = CrossDomainDataModule([tiny.sentences("news", 80)], tiny.sentences("chat", 40))
    stage = GenerativeAugmenter(generator=gpt2, data=["source", "labeled"], steps=150, lr=1e-2, top_k=8)
    counts = fit(stage, data, precision=precision).state.notes["summary"]["samples"]
    sets = data.load().sets
    for key, wanted, domain in (("source.examples", 40, "news"), ("labeled", 20, "chat")):
        made = sets[f"generated.{key}"]
        assert len({fold(e.text) for e in made} - {fold(e.text) for e in sets[key]}) == wanted
        assert counts[key]["sampled"] == wanted + sum(counts[key]["dropped"].values())
        right = [entity.text in tiny.NAMES[entity.label] for e in made for entity in e.entities]
        assert sum(right) > 0.75 * len(right)
        assert sum(example.words[0] in tiny.FILLERS[domain] for example in made) > 0.8 * wanted


def test_chinese_stays_unspaced():
    texts = [(f"{who}{verb}{where}。", who, where) for who in ("张三", "李四", "王五") for verb in "在去到"
             for where in ("北京", "上海", "南京")]  # fmt: skip
    examples = [Example.from_text(text, [(0, 2, "PER"), (3, 5, "LOC")]) for text, _, _ in texts[::2]]
    data = CrossDomainDataModule(target=examples)
    fit(GenerativeAugmenter(generator="lstm", steps=20, ratio=0.2), data)
    made = data.load().sets["generated.labeled"]
    assert made and not any(" " in example.text for example in made)


def test_a_judge_drops_the_samples_that_it_contradicts(gpt2, trained):
    judge, data = Tagger.load(trained, "cpu"), CrossDomainDataModule(target=tiny.sentences("news", 40))
    stage = fit(GenerativeAugmenter(judge, gpt2, steps=40, lr=1e-2), data)
    made = data.load().sets["generated.labeled"]
    assert made and stage.state.notes["summary"]["samples"]["labeled"]["dropped"]["contradicted"]
    assert [e.word_spans() for e in judge.predict(made)] == [e.word_spans() for e in made]


def test_a_generator_that_only_copies_stops_and_says_what_to_change(caplog):
    data = CrossDomainDataModule(target=tiny.sentences("news", 1))
    with caplog.at_level(logging.WARNING, "ner_da"):
        stage = fit(GenerativeAugmenter(generator="lstm", steps=40, ratio=5, top_k=1), data)
    assert stage.state.notes["summary"]["samples"]["labeled"]["dropped"]["copy"] == 50
    assert "To reach 5, raise the stage's temperature" in caplog.text


def test_the_loss_is_equation_3_in_any_number_of_passes(tmp_path):
    llama = tiny.save_model(tmp_path, "llama", AutoModelForCausalLM)  # It has no dropout.
    data = CrossDomainDataModule(target=tiny.sentences("news", 8))
    stage = fit(
        GenerativeAugmenter(generator=llama, steps=1, lr=0, token_lr=0, plain_weight=0.5, accumulate=3), data
    )
    tagged = stage.generator.sequences
    plain = list(map(stage.generator.without_tags, tagged))
    means = [stage.generator(padded(s)).item() / sum(len(x) - 1 for x in s) for s in (tagged, plain)]
    assert losses(stage) == pytest.approx([means[0] + 0.5 * means[1]], rel=1e-5)
