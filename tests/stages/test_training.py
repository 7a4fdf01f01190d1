"""The base that every training stage shares."""

import copy

import pytest
import torch
from pytorch_lightning import Trainer

import ner_da
import tiny
from fitting import STAGES, fit, losses, two_domains, weights, without_dropout
from ner_da import CrossDomainDataModule, Example, FineTuner, NerDaError, Tagger
from ner_da.evaluation.scores import score
from ner_da.nn.encoder import Encoder
from ner_da.nn.precision import PRECISIONS
from ner_da.stages.optimizer import ClippedAdamW


@pytest.mark.parametrize(("budget", "precision"), [(0, "32-true"), (30, "bf16-mixed")])
@pytest.mark.parametrize("name", STAGES)
def test_each_stage_trains_alone_with_one_forward_pass_a_step(trained, name, budget, precision, monkeypatch):
    passes, forward = [], Encoder.forward
    monkeypatch.setattr(
        Encoder, "forward", lambda self, *a: passes.append(self.training) or forward(self, *a)
    )
    tagger = Tagger.load(trained, "cpu")
    before = weights(tagger)
    stage = fit(getattr(ner_da, name)(tagger), two_domains(budget), max_steps=4, precision=precision)
    assert len(losses(stage)) == stage.global_step == 4
    assert sum(passes) == 4 * (3 if name == "VirtualAdversary" else 1)
    assert weights(stage.tagger).dtype == torch.float32
    assert not torch.equal(weights(stage.tagger), before)
    assert torch.equal(weights(tagger), before) == (name == "AdversarialSelector")
    assert [e.text for e in stage.tagger.predict("talks with Ada in Lagos .").entities] == ["Ada", "Lagos"]


@pytest.mark.parametrize("name", ["FineTuner", "MMDAdapter", "ProgressiveDistiller", "Distiller"])
def test_the_fixed_shapes_of_a_gpu_change_no_loss(trained, name, monkeypatch):
    ragged = losses(fit(getattr(ner_da, name)(without_dropout(trained), steps=3)))
    monkeypatch.setattr(
        Encoder, "layout", lambda self, device, is_training: "rows" if is_training else "padded"
    )
    assert losses(fit(getattr(ner_da, name)(without_dropout(trained), steps=3))) == pytest.approx(
        ragged, rel=1e-3
    )


@pytest.mark.parametrize("name", [*STAGES, "MAMLMetaLearner", "GenerativeAugmenter"])
def test_fp16_with_its_scaled_loss_follows_fp32(trained, name, monkeypatch):
    def curve(precision):
        settings = {"generator": "lstm", "attempts": 1} if name == "GenerativeAugmenter" else {}
        stage = getattr(ner_da, name)(without_dropout(trained), steps=3, **settings)
        return losses(fit(stage, precision=precision))

    # Lightning would turn 16-mixed into bf16 on a CPU.
    monkeypatch.setitem(PRECISIONS, "bf16-mixed", torch.float16)
    half, full = curve("bf16-mixed"), curve("32-true")
    assert half != full and half == pytest.approx(full, rel=0.05)


def test_accumulation_changes_no_loss(trained):
    whole, split = (losses(fit(FineTuner(without_dropout(trained), steps=4, accumulate=n))) for n in (1, 4))
    assert split == pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize("is_fp16", [False, True])
def test_the_optimiser_equals_clipping_then_adamw(is_fp16):
    torch.manual_seed(0)
    ours = torch.nn.Linear(4, 3)
    theirs = copy.deepcopy(ours)
    fused = ClippedAdamW([{"params": ours.parameters(), "lr": 0.1}], 0.01, 1.0, is_fp16)
    plain = torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.01)
    for size in (10.0, 0.01, float("inf"), 3.0):
        inputs, scale = size * torch.randn(5, 4), fused.loss_scale.clone()
        (ours(inputs).square().sum() * scale).backward()
        norm = fused.update()
        if size == float("inf"):
            assert not norm.isfinite() and fused.loss_scale == (scale / 2 if is_fp16 else 1)
            continue
        theirs(inputs).square().sum().backward()
        torch.testing.assert_close(norm, torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0))
        plain.step()
        plain.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight)


@pytest.mark.parametrize(
    ("stage", "trainer", "steps"),
    [
        ({"steps": 3}, {}, 3),
        ({}, {"max_steps": 5}, 5),
        ({"batch_size": 10}, {"max_epochs": 2}, 6),
        ({"epochs": 2, "min_steps": 1, "batch_size": 15}, {}, 4),
    ],
)
def test_length(trained, stage, trainer, steps):
    assert fit(FineTuner(Tagger.load(trained), **stage), **trainer).global_step == steps


def test_validation_and_test_loops_give_the_scorers_f1(trained):
    val, test = tiny.sentences("chat", 20, seed=8), tiny.sentences("chat", 20, seed=9)
    data = two_domains(val=val, test=test)
    stage = fit(FineTuner(Tagger.load(trained), steps=2), data)
    assert stage.trainer.callback_metrics["val/f1"] == pytest.approx(
        score(val, stage.tagger.predict(val))["f1"]
    )
    (tested,) = Trainer(logger=False, accelerator="cpu").test(stage, data, verbose=False)
    assert tested["test/f1"] == pytest.approx(score(test, stage.tagger.predict(test))["f1"])


@pytest.mark.parametrize("kind", ["bert", "modernbert", "bilstm"])
def test_any_encoder_learns_from_one_long_document(kind, tmp_path):
    words, spans = [], []
    for example in tiny.sentences("news", 300):
        spans += [
            (len(words) + first, len(words) + last, label) for first, last, label in example.word_spans()
        ]
        words += example.words
    data = CrossDomainDataModule(
        target=[Example.from_words(words, spans)],
        test=tiny.sentences("chat", 20, seed=1) + tiny.sentences("news", 20, seed=1),
    )
    encoder = kind if kind == "bilstm" else tiny.save_model(tmp_path / "encoder", kind)
    stages = [FineTuner(steps=120, batch_size=8, lr=5e-3, head_lr=2e-2)]
    run = ner_da.Pipeline(stages, encoder, tmp_path / "run", max_pieces=32, trainer={"precision": 32}).fit(
        data
    )
    assert run.metrics["test"]["recall"] > 0.8
    text = Example.from_words(words[:400])
    assert Tagger.load(tmp_path / "run", precision="32-true").predict(text) == run.tagger.predict(text)


def test_a_loss_that_is_not_finite_stops_before_it_reaches_the_weights(trained):
    class Broken(FineTuner):
        def loss(self, batch):
            return super().loss(batch) * float("nan")

    tagger = Tagger.load(trained, "cpu")
    before = weights(tagger)
    with pytest.raises(NerDaError, match="not finite"):
        fit(Broken(tagger, steps=3))
    assert torch.equal(weights(tagger), before)


def test_a_stage_alone_says_what_it_lacks(trained):
    with pytest.raises(NerDaError, match="needs a tagger"):
        fit(FineTuner())
    with pytest.raises(NerDaError, match="needs a source"):
        fit(ner_da.MMDAdapter(Tagger.load(trained)), two_domains(source=None))
    with pytest.raises(NerDaError, match="batch_size is 0"):
        FineTuner(batch_size=0)


@pytest.mark.parametrize("name", ["FineTuner", "ProgressiveDistiller"])
def test_a_checkpoint_gives_back_the_tagger(trained, encoder, name, tmp_path):
    kind = getattr(ner_da, name)
    stage = fit(kind(Tagger.load(trained), steps=2))
    stage.trainer.save_checkpoint(tmp_path / "last.ckpt")
    loaded = kind.load_from_checkpoint(tmp_path / "last.ckpt", "cpu", tagger=Tagger.load(encoder))
    texts = tiny.sentences("news", 5)
    assert loaded.tagger.predict(texts) == stage.tagger.predict(texts)
    with pytest.raises(NerDaError, match="not fitted from"):
        other = Tagger.load(tiny.save_model(tmp_path / "other", hidden_size=16))
        kind.load_from_checkpoint(tmp_path / "last.ckpt", tagger=other)
    with pytest.raises(NerDaError, match="tagger=Tagger"):
        kind.load_from_checkpoint(tmp_path / "last.ckpt")


def test_a_used_trainer_is_refused_rather_than_training_nothing(trained):
    trainer = fit(FineTuner(Tagger.load(trained)), max_steps=2).trainer
    with pytest.raises(NerDaError, match="new Trainer"):
        trainer.fit(FineTuner(Tagger.load(trained)), two_domains())


@pytest.mark.parametrize("name", ["FineTuner", "MMDAdapter"])
def test_a_long_document_takes_no_larger_passes_than_long_sentences(trained, name):
    def document(domain):
        words = [word for example in tiny.sentences(domain, 1200) for word in example.words]
        return [
            Example.from_words(words, [(n, n + 1, "PER") for n, word in enumerate(words) if word == "Ada"])
        ]

    stage = getattr(ner_da, name)(Tagger.load(trained), steps=1)
    fit(stage, CrossDomainDataModule(document("news"), document("chat")))
    assert max(batch.pieces.ids.numel() for batch, _ in stage.draw(0)) < 1700
