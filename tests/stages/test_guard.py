import pytest
import torch

import tiny
from fitting import two_domains, weights
from ner_da import Distiller, Example, FineTuner, Guard, Holdout, NerDaError, Pipeline, Stage, Tagger


class Spy(Stage):
    def run(self, state):
        self.labeled, self.models = state.examples("labeled"), dict(state.models)


def guarded(trained, folder, data, lr):
    """At a high `lr` the adaptation wrecks the model; at 0 it ties with the baseline."""
    stages = {
        "holdout": Holdout(min_entities=20),
        "before": Spy(),
        "plain": FineTuner(steps=2, output="plain"),
        "adapt": FineTuner(steps=2, model="plain", output="main", lr=lr, head_lr=0),
        "guard": Guard(),
        "after": Spy(),
    }
    run = Pipeline(stages, trained, folder / "run", report=False).fit(data)
    return run, {record["key"]: record for record in run.metrics["stages"]}, stages["before"], stages["after"]


@pytest.mark.parametrize("lr", [0.0, 1.0])
@pytest.mark.parametrize("has_val", [False, True])
def test_adaptation_below_plain_fine_tuning_is_undone(trained, tmp_path, has_val, lr):
    data = two_domains(70, val=tiny.sentences("chat", 30, seed=5) if has_val else None)
    run, records, before, after = guarded(trained, tmp_path, data, lr)
    assert (records["plain"]["kept"], records["adapt"]["kept"]) == (True, lr == 0)
    assert (records["guard"]["adapted_f1"] < records["guard"]["plain_f1"]) == (lr > 0)
    assert torch.equal(weights(run.tagger), weights(after.models["plain"]))
    assert (len(before.labeled), len(after.labeled)) == (70 if has_val else 56, 70)


def test_with_too_few_entities_the_fixed_recipe_runs_and_a_corpus_split_does_not_judge(
    trained, tmp_path, caplog
):
    _, records, before, _ = guarded(trained, tmp_path, two_domains(10, target="sample-gaming"), 1.0)
    assert records["adapt"]["kept"] and "guard" not in records and len(before.labeled) == 10
    assert "too few to judge by" in caplog.text


def test_a_new_type_starts_alike_in_models_that_are_averaged(trained, tmp_path):
    target = [example.renamed({"PER": "player"}) for example in tiny.sentences("chat", 30)]
    stages = {name: FineTuner(steps=1, lr=0, head_lr=0, output=name) for name in ("one", "other")}
    spy = Spy()
    Pipeline({**stages, "spy": spy}, trained, tmp_path, report=False).fit(two_domains(None, target=target))
    assert "player" in spy.models["one"].types
    assert torch.equal(weights(spy.models["one"]), weights(spy.models["other"]))


def test_repeats_of_a_sentence_are_held_out_together():
    sets = Holdout(min_entities=20).run_on(two_domains(None, target=tiny.sentences("chat", 100) * 2)).sets
    assert len(sets["heldout"]) == 40
    assert not {example.text for example in sets["heldout"]} & {example.text for example in sets["labeled"]}


@pytest.mark.parametrize(
    ("given", "stages"),
    [
        ({"budget": 0}, []),
        ({"budget": None}, ["target", "noised", "average"]),
        (
            {
                "budget": 2,
                "target": [Example.from_words([word]) for word in tiny.FILLERS["chat"]]
                + tiny.sentences("chat", 1),
            },
            [],
        ),
        ({"budget": 30}, ["target", "distill", "noised", "average"]),
        (
            {"budget": 30, "val": tiny.sentences("chat", 30, seed=5)},
            ["target", "distill", "noised", "average", "guard"],
        ),
        (
            {"budget": 400, "target": tiny.sentences("chat", 450)},
            ["holdout", "target", "distill", "noised", "average", "guard", "final"],
        ),
    ],
)
def test_the_default_recipe_follows_the_data(trained, tmp_path, given, stages):
    settings = {
        "encoder": trained,
        "output_dir": tmp_path / "run",
        "report": False,
        "trainer": {"max_steps": 2},
    }
    run = Pipeline.from_config(**settings).fit(two_domains(source=None, **given))
    assert [record["key"] for record in run.metrics["stages"]] == stages
    assert torch.equal(weights(run.tagger), weights(Tagger.load(trained))) == (not stages)


@pytest.mark.parametrize("has_val", [False, True])
def test_pdaln_is_undone_when_validation_data_shows_that_it_hurt(trained, tmp_path, has_val):
    settings = {"encoder": trained, "output_dir": tmp_path, "report": False, "trainer": {"max_steps": 2}}
    data = two_domains(val=tiny.sentences("chat", 30, seed=5) if has_val else None)
    run = Pipeline.from_config("pdaln", {"stages": {"adapt": {"lr": 1.0}}}, **settings).fit(data)
    undone = [record["key"] for record in run.metrics["stages"] if not record["kept"]]
    assert undone == (["anchors", "select", "adapt", "distill", "target"] if has_val else [])


def test_labels_are_not_held_out_for_good(trained):
    with pytest.raises(NerDaError, match="No Guard"):
        Pipeline.from_config("default", {"stages": {"guard": None}}, encoder=trained).fit(two_domains())


@pytest.mark.parametrize("has_source", [False, True])
def test_an_interrupted_default_fit_leaves_the_targets_model(encoder, tmp_path, monkeypatch, has_source):
    def interrupt(self):
        raise KeyboardInterrupt

    target = [example.renamed({"PER": "player"}) for example in tiny.sentences("chat", 70)]
    data = two_domains(target=target, **({} if has_source else {"source": None}))
    settings = {"encoder": encoder, "report": False, "trainer": {"max_steps": 2}}
    unbroken = Pipeline.from_config(output_dir=tmp_path / "unbroken", **settings).fit(data)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Distiller, "build", interrupt)
        Pipeline.from_config(output_dir=tmp_path / "run", **settings).fit(data)
    assert "player" in Tagger.load(tmp_path / "run").types
    resumed = Pipeline.from_config(output_dir=tmp_path / "run", resume=True, **settings).fit(data)
    assert torch.equal(weights(resumed.tagger), weights(unbroken.tagger))
