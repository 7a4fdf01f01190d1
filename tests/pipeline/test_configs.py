"""Presets, config files and options combine as the manual says, and a saved config reruns its fit."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import tiny
from ner_da import CrossDomainDataModule, DomainDataModule, FineTuner, Pipeline, Tagger
from ner_da.cli import main
from ner_da.data.writers import write

BASE = """
stages:
  a: {class_path: ner_da.FineTuner, data: source, steps: 3, lr: 1e-4}
  b: ner_da.AnchorAugmenter
  c: {class_path: FineTuner, init_args: {steps: 4}}
"""

OWN_STAGE = '''
import random
import numpy
from ner_da import Stage

class Sampler(Stage):
    """Keeps some of the labels.

    Args:
        count: How many sentences stay.
    """

    def __init__(self, count: int):
        self.count = count

    def run(self, state):
        state.sets["labeled"] = random.sample(state.sets["labeled"], self.count)
        state.notes["summary"] = {"share": numpy.float32(0.5)}
'''


@pytest.fixture
def printed(capsys):
    Path("base.yaml").write_text(BASE)

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit, match="0"):
            main(["fit", *args])
        return capsys.readouterr().out

    return run


@pytest.fixture
def stages(printed):
    def run(*args):
        config = yaml.safe_load(printed("--config", "base.yaml", *args, "--print_config"))
        return {name: {**stage["init_args"], **stage} for name, stage in config["stages"].items()}

    return run


def test_an_option_changes_one_setting_of_one_stage(stages):
    before = stages()
    after = stages("--stages.c.lr", "3e-5", "--stages.a.init_args.batch-size=7")
    assert [before["a"]["lr"], after["a"]["lr"], after["c"]["lr"]] == [1e-4, 1e-4, 3e-5]
    assert [after["a"]["batch_size"], after["c"]["steps"]] == [7, 4]
    assert after["b"] == before["b"]


def test_later_configs_state_only_what_differs(stages):
    Path("deep").mkdir()
    Path("deep/one.yaml").write_text("stages: {b: null, new: ner_da.MMDAdapter, c: {steps: 9}}\ndata:\n")
    Path("deep/two.yaml").write_text("extends: one.yaml\nstages: {a: {lr: null}}")
    merged = stages("--stages.c.batch_size", "5", "--config", "deep/two.yaml")
    assert list(merged) == ["a", "new", "c"]
    assert [merged["a"]["lr"], merged["a"]["steps"], merged["c"]["steps"]] == [None, 3, 9]
    assert merged["c"]["batch_size"] == 5


def test_options_remove_replace_and_add_stages(stages):
    merged = stages("--stages.b", "null", "--stages.c", "MeanTeacher", "--stages.d.class_path", "FineTuner")
    assert [(name, stage["class_path"]) for name, stage in merged.items()] == [
        ("a", "ner_da.FineTuner"),
        ("c", "ner_da.MeanTeacher"),
        ("d", "ner_da.FineTuner"),
    ]
    assert merged["c"]["steps"] is None


def test_a_config_without_a_recipe_extends_the_default(printed):
    Path("mine.yaml").write_text("data: {source: conll2003}\nseed: 4\nexamples: ['1', 'a: b', 好😀]", "utf-8")
    mine, default = (yaml.safe_load(printed(*args, "--print_config")) for args in (["-c", "mine.yaml"], []))
    assert mine["stages"] == default["stages"]
    assert [mine["seed_everything"], mine["examples"]] == [4, ["1", "a: b", "好😀"]]


def test_the_printed_config_prints_itself(printed, tiny_args):
    logger = "{class_path: CSVLogger, init_args: {save_dir: logs}}"
    text = printed("--config", "pdaln", *tiny_args, "--trainer.logger", logger, "--print_config")
    Path("printed.yaml").write_text(text)
    assert printed("--config", "printed.yaml", "--print_config") == text
    assert "CSVLogger" in text
    assert not Path("logs").exists()


@pytest.mark.parametrize("preset", ["default", "pdaln"])
def test_help_describes_every_option(preset, printed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    text = printed("--config", preset, "--help")
    described = dict(re.findall(r"^  (?:-\w.*?, )?--([\w.]+).*?\s{2,}(\S.*)", text, re.MULTILINE))
    config = yaml.safe_load(printed("--config", preset, "--print_config"))
    options = [key for key in config if key not in ("data", "stages", "trainer")]
    options += [f"data.{key}" for key in config["data"]]
    options += [f"data.reading.{key}" for key in config["data"]["reading"]]
    options += [f"stages.{name}.{key}" for name, s in config["stages"].items() for key in s["init_args"]]
    assert [name for name in options if described.get(name, "(").startswith(("(", "--"))] == []


def test_help_gives_the_recipes_defaults_and_what_options_really_do(printed):
    text = " ".join(printed("--config", "base.yaml", "--encoder", "mine", "--help").split())

    def default(option):
        return re.search(rf"--{option} [A-Z].*?\(type: .*?default: (\S+)\)", text)[1]

    assert [default(f"stages.{name}") for name in ("a.steps", "c.steps", "c.warmup")] == ["3", "4", "0.1"]
    assert default("encoder") == "mine"
    assert "--stages.a CLASS Replace this stage" in text
    assert "--trainer.min_steps MIN_STEPS Does not apply" in text


@pytest.mark.parametrize("name", ["2024", "1e3", "true", "data.json", "data.yaml", "a b"])
def test_a_name_is_a_name(name, fit, files):
    with Path(name).open("w") as file:
        write(tiny.sentences("news", 30), file, "jsonl")
    metrics = fit("--data.source", name, out="007")
    assert metrics["sentences"][f"source.{Path(name).stem}"] == 30


@pytest.mark.parametrize("sources", [["[a.conll, b.conll]"], ["a.conll,b.conll"], ["a.conll", "b.conll"]])
def test_several_sources(sources, fit, files):
    for name in ("a.conll", "b.conll"):
        shutil.copy(files["source"], name)
    assert {"source.a", "source.b"} <= fit("--data.source", *sources)["sentences"].keys()
    assert str(Path("b.conll").absolute()) in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    "type_map",
    [["--data.type_map", "WHO=PER"], ["--data.type_map", "{WHO: PER}"], ["--data.type_map.WHO", "PER"]],
)
def test_reading_options_and_the_type_map_reach_the_data(type_map, fit):
    Path("latin.conll").write_bytes("Zoë B-WHO\nsaid O\n\nAda B-WHO\nleft O\n".encode("cp1252"))
    fit("--data.source", "latin.conll", "--data.reading.encoding", "cp1252", *type_map, "--keep_types")
    assert Tagger.load("run").types == ["LOC", "ORG", "PER"]


def test_data_modules_by_class_path(fit, files, encoder, weights):
    fit(out="files")
    fit("--data.target", "ner_da.DomainDataModule", "--data.target.init_args.train", files["target"])
    module = {"class_path": "ner_da.CrossDomainDataModule", "init_args": {**files, "budget": 20}}
    Pipeline.from_config(
        "finetune", {"data": module}, encoder=encoder, output_dir="whole", trainer={"max_steps": 2}
    ).fit()
    assert weights("run") == weights("files") == weights("whole")


def test_a_config_reruns_from_another_folder_with_a_stage_of_the_users(files, encoder, weights, command):
    shutil.copytree(Path(files["source"]).parent, "data")
    shutil.copytree(encoder, "encoder")
    Path("own_sampler.py").write_text(OWN_STAGE)
    Path("mine.yaml").write_text("extends: finetune\nstages: {few: own_sampler.Sampler, target: {}}")
    data = [f"--data.{key}=data/{key}.conll" for key in files]
    options = ["--encoder", "encoder", "--stages.few.count", "5", "--trainer.max_steps", "3", "--seed", "7"]
    assert main(["fit", "--config", "mine.yaml", *data, *options, "--output_dir", "first"]) == 0
    assert len(Path("first/stages/few/labeled.jsonl").read_text().splitlines()) == 5
    Path("elsewhere").mkdir()
    rerun = [*command, "fit", "--config", "../first/config.yaml", "--output_dir", "second"]
    subprocess.run(rerun, cwd="elsewhere", check=True, env={**os.environ, "PYTHONHASHSEED": "1"})
    assert weights("first") == weights("elsewhere/second")


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_pipeline_built_in_python_has_a_config_that_reruns_it(is_alone, files, encoder, weights):
    target = DomainDataModule(Path(os.path.relpath(files["target"])), test=files["test"])
    data = target if is_alone else CrossDomainDataModule([files["source"]], target, 10)
    stages = [FineTuner(steps=3, data="source"), FineTuner(steps=2, lr=1e-3)]
    run = Pipeline(stages, Path(encoder), "first", seed=3, trainer={"gradient_clip_val": 0.5}).fit(data)
    Path("a/b").mkdir(parents=True)
    os.chdir("a/b")
    again = Pipeline.from_config("../../first/config.yaml").fit()
    assert weights(again.folder) == weights("../../first")
    assert again.metrics["test"] == run.metrics["test"]
