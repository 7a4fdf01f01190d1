"""Every preset is found, and fitted on tiny data with and without target labels."""

import json
import math
from pathlib import Path

import pytest

from ner_da import Pipeline, Tagger
from ner_da.cli import main
from ner_da.data.readers import stream
from ner_da.evaluation.scores import score
from ner_da.pipeline.recipes import preset_names

TARGET_ONLY = {"target-only", "paper/daml/base"}


def test_the_documented_presets_exist():
    assert {"quickstart", "default", "finetune", "pdaln"} <= set(preset_names())


@pytest.mark.parametrize("budget", [0, 20])
@pytest.mark.parametrize("preset", preset_names())
def test_preset(preset, budget, fit, files, small_stages, weights, encoder, tiny_args, capsys):
    recipe = Pipeline.from_config(preset, data=files).stages
    options = ["--data.budget", str(budget), "--report", "false", *small_stages(preset)]
    if not budget and preset in TARGET_ONLY:
        assert main(["fit", "--config", preset, *tiny_args, *options]) == 1
        assert "no labelled entities in 'labeled'" in capsys.readouterr().err
        return
    metrics = fit(*options, config=preset)
    ran = [record["key"] for record in metrics["stages"]]
    assert ran == [name for name in recipe if name in ran]
    assert [record["name"] for record in metrics["stages"]] == [type(recipe[name]).__name__ for name in ran]
    curves = [json.loads(file.read_text()).get("curve") for file in Path("run/stages").glob("*/notes.json")]
    losses = [point["loss"] for curve in curves for point in curve or () if "loss" in point]
    assert losses
    assert all(0 <= loss < math.inf for loss in losses)
    assert weights("run")["model.safetensors"] != Path(encoder, "model.safetensors").read_bytes()
    gold, tagger = list(stream(files["test"])), Tagger.load("run")
    assert tagger.types == ["LOC", "ORG", "PER"]
    assert score(gold, tagger.predict(gold)) == metrics["test"]
