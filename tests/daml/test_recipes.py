"""DAML's presets, and its stages in recipes."""

import json
import subprocess

import pytest
import torch
import yaml
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import tiny
from ner_da import FineTuner, GenerativeAugmenter, MAMLMetaLearner, NerDaError, Pipeline
from ner_da.pipeline.recipes import load_configs, preset_names
from ner_da.stages.training import TrainingStage

QUIET = {"enable_progress_bar": False, "precision": "32-true"}
ROWS = {
    "base": (None, None, None),
    "lstm-pretrain-lstm": ("lstm", FineTuner, "lstm"),
    "gpt2-pretrain-gpt2": ("gpt2", FineTuner, "gpt2"),
    "gpt2-maml-gpt2": ("gpt2", MAMLMetaLearner, "gpt2"),
    "pretrain-lstm": (None, FineTuner, "lstm"),
    "pretrain-gpt2": (None, FineTuner, "gpt2"),
    "maml-gpt2": (None, MAMLMetaLearner, "gpt2"),
    "boson-pretrain-gpt2": (None, FineTuner, "gpt2"),
    "boson-maml-gpt2": (None, MAMLMetaLearner, "gpt2"),
}


def shortened(*configs, generator, **settings):
    pipeline = Pipeline.from_config(*configs, trainer=QUIET, **settings)
    for stage in pipeline.stages.values():
        if isinstance(stage, TrainingStage):
            stage.steps = 3
        if isinstance(stage, GenerativeAugmenter):
            stage.generator_name, stage.max_sentences, stage.attempts = (
                stage.generator_name or generator,
                4,
                3,
            )
    return pipeline


def keys(run):
    return [record["key"] for record in run.metrics["stages"]]


def test_every_row_of_the_paper_has_a_config():
    assert {name for name in preset_names() if "daml/" in name} == {f"paper/daml/{row}" for row in ROWS}


@pytest.mark.parametrize("row", ROWS)
def test_a_row_has_its_stages_and_fits(row, encoder, gpt2, files, tmp_path):
    data = {**files, "budget": 30}
    pipeline = shortened(
        f"paper/daml/{row}", generator=gpt2, encoder=encoder, data=data, output_dir=str(tmp_path)
    )
    records = {record["key"]: record for record in pipeline.fit().metrics["stages"]}
    before, learner, after = ROWS[row]
    used = [records.get(key, {}).get("generator") for key in ("generate_source", "generate_target")]
    assert used == [gpt2 if name == "gpt2" else name for name in (before, after)]
    assert records.get("source", {}).get("name") == (learner and learner.__name__)
    assert list(records)[-1] == "target"


@pytest.mark.parametrize(
    ("change", "ran"),
    [
        ({}, ["generate_source", "source", "judge", "generate_target", "target", "guard"]),
        ({"source": None}, ["judge", "generate_target", "target", "guard"]),
        ({"budget": 0}, ["generate_source", "source"]),
    ],
)
def test_the_preset_runs_what_the_data_allows(change, ran, encoder, gpt2, files, tmp_path):
    data = {**files, "budget": 30, **change}
    settings = {"encoder": encoder, "data": data, "stages": {"generate_source": {"ratio": 0.5}}}
    assert keys(shortened("daml", generator=gpt2, output_dir=str(tmp_path), **settings).fit()) == ran


def test_a_trained_encoder_stands_in_for_the_source_stages(trained, gpt2, files, tmp_path):
    run = shortened("daml", generator=gpt2, encoder=trained, data=files, output_dir=str(tmp_path)).fit()
    assert keys(run) == ["judge", "generate_target", "target", "guard"]


def test_maml_then_pdaln_is_one_recipe(encoder, files, tmp_path):
    recipe = {"extends": "pdaln", "stages": {"source": {"class_path": "ner_da.MAMLMetaLearner"}}}
    data = {**files, "budget": 30}
    run = shortened(recipe, generator=None, encoder=encoder, data=data, output_dir=str(tmp_path)).fit()
    names = [record["name"] for record in run.metrics["stages"]]
    order = [
        "MAMLMetaLearner",
        "AnchorAugmenter",
        "AdversarialSelector",
        "MMDAdapter",
        "ProgressiveDistiller",
    ]
    assert [name for name in names if name in order] == order
    assert list(load_configs(["pdaln", "daml"])["stages"]).count("source") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"generate_target": {"generator": "no/such-model"}}, "Cannot load the model 'no/such-model'"),
        ({"source": {"ways": 3, "shots": 50}}, "too small for 3-way 50-shot.*Lower the stage's ways"),
        ({"source": {"cut": 100}}, "too small: an episode needs 2 sentences.*lower the stage's `cut`"),
        ({"source": {"adapt": "haed.*"}}, "matches no parameter"),
        ({"source": {"held_out": 1}}, "leaves none of the tasks"),
        ({"source": {"held_out": ["sorce"]}}, "Did you mean 'source'"),
    ],
)
def test_a_bad_setting_fails_before_any_training(settings, message, encoder, gpt2, files, tmp_path):
    folder = tmp_path / "run"
    pipeline = shortened(
        "daml", generator=gpt2, encoder=encoder, data=files, output_dir=str(folder), stages=settings
    )
    with pytest.raises(NerDaError, match=message):
        pipeline.fit()
    assert not folder.exists()


def test_two_processes_give_the_result_of_one(command, encoder, files, tmp_path):
    # Dropout differs between processes, so this generator has none.
    generator = tiny.save_model(tmp_path / "lm", "llama", AutoModelForCausalLM)
    generate = {
        "generator": generator,
        "data": "source",
        "steps": 30,
        "lr": 0.01,
        "ratio": 0.2,
        "sample_rows": 8,
    }
    meta = {"steps": 4, "tasks": 3, "cut": 3, "held_out": 1, "validate_every": 2, "batch_size": 4}
    stages = {
        "generate": {"class_path": "ner_da.GenerativeAugmenter", **generate},
        "meta": {"class_path": "ner_da.MAMLMetaLearner", **meta, "inner_optimizer": "sgd"},
        "idle": {"class_path": "ner_da.MAMLMetaLearner", "steps": 2, "tasks": 1, "method": "second_order"},
    }
    config = tmp_path / "config.yaml"
    recipe = {"encoder": encoder, "data": files, "stages": stages, "trainer": {**QUIET, "accelerator": "cpu"}}
    config.write_text(yaml.safe_dump(recipe, sort_keys=False))
    results = []
    for devices in ("1", "2"):
        folder = tmp_path / devices
        arguments = ["fit", "--config", config, "--output_dir", folder, "--trainer.devices", devices]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        samples = (folder / "stages/generate/generated.source.source.jsonl").read_text(encoding="utf-8")
        loss = json.loads((folder / "metrics.json").read_text())["stages"][1]["meta_val_loss"]
        results.append((samples, loss, load_file(folder / "model/head.safetensors")))
    (samples, loss, head), (shared_samples, shared_loss, shared_head) = results
    assert samples and samples == shared_samples
    assert loss == pytest.approx(shared_loss, rel=1e-4)
    torch.testing.assert_close(head, shared_head, rtol=1e-3, atol=1e-5)
