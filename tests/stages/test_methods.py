"""What each method does, beyond running."""

import copy

import numpy as np
import pytest
import torch

import ner_da
import tiny
from fitting import fit, two_domains, weights, without_dropout
from ner_da import AnchorAugmenter, CrossDomainDataModule, Example, FineTuner, Pipeline, Tagger
from ner_da.augment.eda import distort
from ner_da.evaluation.scores import score
from ner_da.nn import losses

FAST = {"batch_size": 16, "lr": 3e-3, "head_lr": 1e-2}


def test_anchors_swap_entities_of_a_type_in_both_directions():
    source = [Example.from_words(["Ada", "left", "Lagos"], [(0, 1, "PER"), (2, 3, "LOC")])]
    target = [Example.from_words(["gg", "Omar", "Diaz", "of", "Acme"], [(1, 3, "PER"), (4, 5, "ORG")])]
    made = AnchorAugmenter().run_on(CrossDomainDataModule(source, target)).sets["augmented"]
    assert [(e.text, [x.text for x in e.entities]) for e in made] == [
        *[("gg Ada of Acme", ["Ada", "Acme"])] * 4,
        *[("Omar Diaz left Lagos", ["Omar Diaz", "Lagos"])] * 2,
    ]


def test_eda_uses_synonyms_only_when_it_has_them():
    sentence, rng = Example.from_text("a big dog ran home"), np.random.default_rng(0)
    plain, rich = (
        [distort(sentence, rng, 0.1, s).words for _ in range(80)] for s in ({}, {"big": ["large"]})
    )
    assert {len(words) for words in plain} == {4, 5} and all(set(w) <= set(sentence.words) for w in plain)
    assert ["a", "large", "dog", "ran", "home"] in rich and any(len(words) == 6 for words in rich)
    assert all(distort(Example.from_text("a"), rng, 1.0, {}).words == ["a"] for _ in range(9))


@pytest.mark.parametrize("budget", [0, 30])
def test_the_selector_keeps_the_sentences_whose_domain_is_least_clear(trained, budget):
    data = two_domains(budget)
    pool = AnchorAugmenter().run_on(data).sets["augmented"] if budget else data.load().sets["unlabeled"]
    selector = fit(ner_da.AdversarialSelector(Tagger.load(trained), steps=10, rho=0.25), data)
    selected = data.load().sets["selected"]
    scores = sorted(selector.invariance(pool), reverse=True)
    assert len(selected) == np.ceil(len(pool) / 4)
    assert selector.invariance(selected) == pytest.approx(scores[: len(selected)], abs=1e-5)
    assert all(example.is_labeled and example.entities for example in selected)


def test_the_adapter_draws_held_out_domains_together(trained):
    source = ner_da.DomainDataModule(tiny.sentences("news", 100), val=tiny.sentences("news", 40, seed=3))
    data = two_domains(source=source, val=tiny.sentences("chat", 40, seed=3))
    gaps = [
        fit(ner_da.MMDAdapter(Tagger.load(trained), steps=30, sentence_weight=weight), data).state.notes[
            "summary"
        ]
        for weight in (5.0, 0.0)
    ]
    assert gaps[0]["mmd_after"] < min(gaps[0]["mmd_before"], gaps[1]["mmd_after"])


@pytest.mark.parametrize("budget", [0, 30])
@pytest.mark.parametrize("name", ["MMDAdapter", "ProgressiveDistiller"])
def test_objectives_match_equations_13_to_17_computed_a_sentence_at_a_time(trained, name, budget):
    alpha, beta, gamma = 0.3, 0.7, 0.4
    settings = {"gamma": gamma} if name == "ProgressiveDistiller" else {}
    tagger = without_dropout(trained)
    stage = getattr(ner_da, name)(
        tagger,
        steps=1,
        lr=0,
        head_lr=0,
        sentence_weight=alpha,
        word_weight=beta,
        contrastive_weight=1.0,
        **settings,
    )
    tagger.precision = "32-true"
    logged = fit(stage, two_domains(budget)).state.notes["curve"][0]["loss"]
    drawn = stage.vary(
        {key: stream.draw(0, stage.seed(stage.state, key)) for key, stream in stage.active.items()}, 0
    )

    def of(*keys):
        return [example for key in keys if key in drawn for example in drawn[key].examples]

    def tags(example):
        row = [0] * len(example.words)
        for first, last, label in example.word_spans():
            opening = 2 * tagger.types.index(label) + 1
            row[first:last] = [opening] + [opening + 1] * (last - first - 1)
        return torch.tensor(row)

    def words(examples, keep=None):
        return [next(tagger.read([example], keep)).words for example in examples]

    gold = of("anchor", "labeled")
    expected = -sum(
        tagger.network.crf(e[None], tags(x)[None]) for e, x in zip(words(gold), gold, strict=True)
    ) / len(gold)
    expected += alpha * losses.sentence_mmd(
        tagger.embed(of("anchor")), tagger.embed(of("labeled", "unlabeled"))
    )
    if other := of("labeled", "pseudo"):
        both = of("anchor") + other
        all_tags = torch.cat(list(map(tags, both)))
        is_anchor = torch.arange(len(all_tags)) < sum(len(example.words) for example in of("anchor"))
        expected += beta * losses.word_mmd(
            torch.cat(words(both, lambda v: v)), all_tags, is_anchor, ~is_anchor, 3, 0.25
        )
    assert bool(other) == (budget > 0 or name == "MMDAdapter")
    keys = ["anchor"] if settings else list(stage.active)
    pairs = (
        stage.projection(tagger.embed(of(*(prefix + key for key in keys)))) for prefix in ("", "distorted ")
    )
    expected += losses.contrastive(*pairs, 0.05)
    if settings:
        marginals = np.concatenate(tagger.marginals(of("anchor")))
        expected = (1 - gamma) * expected - gamma * (marginals * np.log(marginals + 1e-30)).sum(1).mean()
    assert logged == pytest.approx(expected.item(), rel=1e-4)


def test_each_round_is_taught_by_the_student_of_the_last(trained):
    teachers = []

    class Watched(ner_da.ProgressiveDistiller):
        def draw(self, step):
            before = self.active["anchor"].soft_labels
            drawn, stream = super().draw(step), self.active["anchor"]
            index = stream.indices(step, self.seed(self.state, "anchor"))[0]
            is_current = np.allclose(
                stream.soft_labels[index], self.tagger.marginals([stream.examples[index]])[0]
            )
            teachers.append((stream.soft_labels is not before, is_current))
            return drawn

    fit(Watched(Tagger.load(trained), steps=6, rounds=3, warmup=0, **FAST))
    assert teachers == [(True, True), (False, False)] * 3


def test_the_mean_teacher_follows_the_student_without_dropout(trained):
    tagger = Tagger.load(trained, "cpu")
    start = copy.deepcopy(tagger.network.head.linear.weight)
    stage = fit(ner_da.MeanTeacher(tagger, steps=1, decay=0.9, **FAST))
    torch.testing.assert_close(
        stage.teacher.head.linear.weight, 0.9 * start + 0.1 * tagger.network.head.linear.weight
    )
    assert stage.train().network.training and not stage.teacher.training


def test_averaging_and_distilling_from_named_models(trained, tmp_path):
    seen = {}

    class Watched(ner_da.Distiller):
        def build(self):
            super().build()
            stream = self.active["unlabeled"]
            seen.update(
                self.state.models,
                text=stream.examples[:1],
                taught=stream.soft_labels[0],
                start=weights(self.tagger),
            )

    stages = [
        FineTuner(steps=5, output="a", **FAST),
        FineTuner(steps=5, output="b", **FAST),
        ner_da.WeightAverager(["a", "b"]),
        Watched(teachers=["a", "b"], steps=2, min_outside_weight=1.0),
    ]
    Pipeline(stages, trained, tmp_path / "run", report=False).fit(two_domains())
    assert not torch.equal(weights(seen["a"]), weights(seen["b"]))
    torch.testing.assert_close(seen["start"], (weights(seen["a"]) + weights(seen["b"])) / 2)
    votes = [seen[name].marginals(seen["text"])[0] for name in "ab"]
    np.testing.assert_allclose(seen["taught"], sum(votes) / 2, atol=1e-5)


@pytest.mark.parametrize("keep_types", [False, True])
def test_a_trained_model_gains_new_types_and_keeps_old_ones_on_request(trained, tmp_path, keep_types, caplog):
    def relabelled(examples):
        spans = [
            [s for s in e.word_spans() if s[2] == "PER"]
            + [(n, n + 1, "slang") for n, w in enumerate(e.words) if w == "lol"]
            for e in examples
        ]
        return [
            Example.from_words(e.words, s).renamed({"PER": "person"})
            for e, s in zip(examples, spans, strict=True)
        ]

    target, test = (relabelled(tiny.sentences("chat", count, count)) for count in (80, 30))
    data = CrossDomainDataModule(target=target, test=test)
    stages = [FineTuner(steps=80, **FAST)]
    run = Pipeline(stages, trained, tmp_path / "run", keep_types=keep_types, report=False).fit(data)
    tagger = run.tagger
    assert list(run.metrics["test"]["per_type"]) == ["person", "slang"]
    assert tagger.types == ["LOC", "ORG", "person", "slang"][0 if keep_types else 2 :]
    assert (
        "PER as person" in caplog.text
        and f"added: slang; dropped: {'none' if keep_types else 'LOC, ORG'}" in caplog.text
    )
    news, chat = tiny.sentences("news", 40, seed=4), relabelled(tiny.sentences("chat", 40, seed=4))
    assert score(chat, tagger.predict(chat))["per_type"]["slang"]["f1"] > 0.9
    assert (score(news, tagger.predict(news))["per_type"]["LOC"]["f1"] > 0.9) == keep_types


def test_sources_that_each_annotate_one_type_teach_all_of_them(encoder):
    def only(label, seed):
        return [
            Example.from_words(e.words, [s for s in e.word_spans() if s[2] == label])
            for e in tiny.sentences("news", 60, seed)
        ]

    data = CrossDomainDataModule(source=[only(label, seed) for seed, label in enumerate(tiny.NAMES)])
    tagger = fit(FineTuner(Tagger.load(encoder), steps=150, **FAST), data).tagger
    test = tiny.sentences("news", 40, seed=9)
    assert score(test, tagger.predict(test))["f1"] > 0.9


def test_a_mistyped_set_is_refused_rather_than_skipped(trained, tmp_path):
    with pytest.raises(ner_da.NerDaError, match="Did you mean 'labeled'"):
        Pipeline([FineTuner(data="labelled")], trained, tmp_path / "run").fit(two_domains())
