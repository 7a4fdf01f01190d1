"""Episodes, MAMLMetaLearner fitted alone, and adaptation per sentence."""

import gc
import logging

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

import tiny
from fitting import fit, losses, two_domains, weights
from ner_da import (
    CrossDomainDataModule,
    FineTuner,
    GenerativeAugmenter,
    MAMLMetaLearner,
    NerDaError,
    Pipeline,
    SentenceAdapter,
    Tagger,
)
from ner_da.evaluation.scores import score
from ner_da.stages.episodes import PlainEpisodes, ShotEpisodes, Task

METHODS = ["first_order", "second_order", "reptile"]
FAST = {"lr": 3e-3, "head_lr": 1e-2, "batch_size": 8}
QUIET = {"enable_progress_bar": False, "precision": "32-true", "accelerator": "cpu"}


def two_sources():
    sources = [
        tiny.sentences("news", 60, types=("PER", "LOC")),
        tiny.sentences("chat", 60, types=("PER", "ORG")),
    ]
    return CrossDomainDataModule(sources)


@pytest.mark.parametrize("episodes", [PlainEpisodes(6), ShotEpisodes(2, 3)])
def test_support_and_query_are_apart_and_only_real_sentences_are_queried(episodes):
    task = Task("news", tiny.sentences("news", 30), tiny.sentences("chat", 30))
    real, extras = set(map(id, task.examples)), 0
    for seed in range(50):
        support, query = episodes.draw(task, np.random.default_rng(seed))
        assert len(set(map(id, support + query))) == len(support) + len(query)
        assert set(map(id, query)) <= real
        extras += len(set(map(id, support)) - real)
        if isinstance(episodes, PlainEpisodes):
            assert len(support) == len(query) == 6
        else:
            shots = [[sum(t in {x.label for x in e.entities} for e in side) for side in (support, query)]
                     for t in tiny.NAMES]  # fmt: skip
            assert sum(min(pair) >= 3 for pair in shots) >= 2 and max(len(support), len(query)) <= 6
    assert extras


def test_types_that_share_their_few_sentences_still_fill_both_sets():
    examples = [e for e in tiny.sentences("news", 200) if len({x.label for x in e.entities}) == 3][:2]
    episode = ShotEpisodes(3, 1).draw(Task("news", examples), np.random.default_rng(0))
    assert list(map(len, episode)) == [1, 1]


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_the_types_of_all_its_tasks(encoder, method):
    stage = fit(MAMLMetaLearner(Tagger.load(encoder, "cpu"), method=method, steps=60, **FAST), two_sources())
    gold = tiny.sentences("news", 30, 1, ("PER", "LOC")) + tiny.sentences("chat", 30, 1, ("PER", "ORG"))
    found = score(gold, stage.tagger.predict(gold))
    assert stage.tagger.types == ["LOC", "ORG", "PER"]
    assert found["per_type"]["PER"]["f1"] > 0.9 and found["recall"] > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_mixed_precision_follows_full_precision(encoder, method):
    curves = []
    for precision in ("32-true", "bf16-mixed"):
        stage = MAMLMetaLearner(Tagger.load(encoder, "cpu"), method=method, steps=4, ways=2, shots=2)
        curves.append(losses(fit(stage, two_sources(), precision=precision)))
    assert curves[0] != curves[1] and curves[0] == pytest.approx(curves[1], rel=0.02)


def test_reptile_leaves_alone_what_it_does_not_adapt(encoder):
    tagger = Tagger.load(encoder, "cpu")
    before = {name: weight.clone() for name, weight in tagger.network.encoder.state_dict().items()}
    fit(MAMLMetaLearner(tagger, method="reptile", adapt="head.*", steps=3, **FAST))
    torch.testing.assert_close(tagger.network.encoder.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("method", METHODS)
def test_memory_stays_flat_over_episodes(encoder, method):
    sizes = []

    class Measure(Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step in (3, 12):
                gc.collect()
                tensors = [x for x in gc.get_objects() if issubclass(type(x), torch.Tensor)]
                sizes.append((len(tensors), sum(tensor.grad_fn is not None for tensor in tensors)))

    fit(MAMLMetaLearner(Tagger.load(encoder, "cpu"), method=method, steps=13), callbacks=[Measure()])
    assert sizes[1] <= sizes[0]


def test_held_out_tasks_choose_the_weights_and_are_not_trained_on(encoder):
    seen = {}

    class Keep(Callback):
        def on_train_batch_end(self, trainer, stage, *_):
            seen[trainer.global_step] = weights(stage.tagger)

    # The last task calls people places, so learning the first soon makes it worse.
    swapped = [e.renamed({"PER": "LOC", "LOC": "PER"}) for e in tiny.sentences("news", 40, 1, ("PER", "LOC"))]
    data = CrossDomainDataModule([tiny.sentences("news", 40, 0, ("PER", "LOC")), swapped])
    stage = MAMLMetaLearner(Tagger.load(encoder, "cpu"), steps=40, held_out=1, validate_every=5, **FAST)
    notes = fit(stage, data, callbacks=[Keep()]).state.notes
    curve = {point["step"]: point["meta_val_loss"] for point in notes["curve"] if "meta_val_loss" in point}
    assert notes["summary"]["tasks"] == {"examples": 40}
    assert notes["summary"]["best_step"] == min(curve, key=curve.get) < 40
    assert torch.equal(weights(stage.tagger), seen[notes["summary"]["best_step"]])


def test_a_small_task_gets_smaller_episodes_and_a_notice(encoder, caplog):
    data = CrossDomainDataModule([tiny.sentences("news", 5)])
    with caplog.at_level(logging.WARNING, "ner_da"):
        stage = fit(MAMLMetaLearner(Tagger.load(encoder, "cpu"), steps=1), data)
    assert stage.sentences_seen == 2 * (2 + 2) and "lower the stage's batch_size" in caplog.text


@pytest.mark.parametrize("interrupted", ["generate", "meta"])
def test_a_resumed_run_equals_an_unbroken_one(encoder, gpt2, tmp_path, interrupted):
    class Crash(Callback):
        def on_train_batch_start(self, trainer, stage, *_):
            if stage.name == interrupted and trainer.global_step == 5:
                raise ZeroDivisionError

    def run(folder, resume=False, **trainer):
        stages = {
            "generate": GenerativeAugmenter(generator=gpt2, data="source", steps=12, lr=1e-2, ratio=0.1),
            "meta": MAMLMetaLearner(steps=8, cut=3, held_out=1, validate_every=2, **FAST),
        }
        settings = {"checkpoint_seconds": 0, "trainer": {**QUIET, **trainer}}
        return Pipeline(stages, encoder, tmp_path / folder, resume, **settings).fit(two_domains())

    with pytest.raises(ZeroDivisionError):
        run("broken", callbacks=[Crash()])
    resumed, unbroken = run("broken", resume=True), run("whole")
    assert torch.equal(weights(resumed.tagger), weights(unbroken.tagger))
    samples = [each.metrics["stages"][0]["samples"] for each in (resumed, unbroken)]
    assert samples[0] == samples[1] and samples[0]["source.examples"]["kept"]


def test_adaptation_follows_the_neighbours_and_leaves_the_weights(trained):
    swap = {"PER": "LOC", "LOC": "PER"}
    support, gold = ([e.renamed(swap) for e in tiny.sentences("news", n, n)] for n in (40, 6))
    adapter = SentenceAdapter(neighbours=16, steps=15, head_lr=0.05, adapt="head.*")
    with torch.inference_mode():
        tagger = Tagger.load(trained, "cpu")
        before = weights(tagger)
        adapted = adapter.predict(tagger, support, [*gold, ""])
    assert score(gold, adapted[:-1])["f1"] > score(gold, tagger.predict(gold))["f1"] + 0.3
    assert torch.equal(weights(tagger), before) and not adapted[-1].entities
    assert adapter.predict(tagger, support, gold[::-1]) == adapted[-2::-1]
    with pytest.raises(NerDaError, match="types that the tagger lacks: CITY"):
        adapter.predict(tagger, [e.renamed({"LOC": "CITY"}) for e in support], gold)


def test_a_fit_reports_adaptation_beside_the_saved_models_score(trained, tmp_path):
    gold, adapter = tiny.sentences("chat", 8, 5), SentenceAdapter(steps=2, head_lr=0.05)
    stages = {"target": FineTuner(steps=2), "adapt": adapter}
    run = Pipeline(stages, trained, tmp_path, trainer=QUIET).fit(two_domains(test=gold))
    saved = Tagger.load(tmp_path, "cpu", "32-true")
    adapted = adapter.predict(saved, tmp_path / "stages/adapt/support.jsonl", gold)
    assert run.metrics["stages"][-1]["adapted"] == score(gold, adapted)
    assert run.metrics["test"] == score(gold, saved.predict(gold))
