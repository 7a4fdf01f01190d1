"""Bad input gets one short message and a non-zero exit, before any training or writing."""

import shlex
from pathlib import Path

import pytest

from ner_da import CrossDomainDataModule, FineTuner, NerDaError, Pipeline
from ner_da.cli import main

OPTIONS = {
    "--data.source nowhere.conll": "nowhere.conll",
    "--data.source conll2004": "Did you mean 'conll2003'?",
    "--data.test ragged.conll": "ragged.conll",
    "--data.target raw.txt": "raw.txt",
    "--data.source null --data.budget 0": "no labelled data",
    "--data.source": "--data.source needs a value",
    "--data.source '[a, {]'": "not valid YAML",
    "--data.budget many": "--data.budget is 'many', and must be a whole number.",
    "--data.budget -1": "--data.budget is -1",
    "--data.budget 1 2": "takes one value",
    "--data.budgte 5": "Did you mean 'budget'?",
    "--data.reading.format conl": "must be one of columns, jsonl",
    "--data.reading.encoding klingon": "klingon",
    "--data.type_map '[1]'": "must be a mapping",
    "--data.type_map LOC=PER,ORG": "has 'ORG', and takes MODEL=DATA pairs",
    "--data.type_map PER=person": "'person'",
    "--data.target ner_da.WeboDataModule": "Did you mean 'WeiboDataModule'?",
    "--data.target '{class_path: WNUTDataModule, init_args: {yeer: 2017}}'": "yeer",
    "--data x": "group of options",
    "--stages x": "group of options",
    "--trainer.val_check_interval 0": "must be above 0",
    "--budget 5": "Did you mean --data.budget?",
    "--encodr x": "Did you mean 'encoder'?",
    "--encoder nobody/nothing": "nobody/nothing",
    "--encoder raw.txt": "raw.txt",
    "--config pdlan": "Did you mean 'pdaln'?",
    "--config": "--config needs a value",
    "--stages.sorce.lr 1": "Did you mean 'source'?",
    "--stages.sorce null": "Did you mean 'source'?",
    "--stages.source.lrr 1": "Did you mean 'lr'?",
    "--stages.source.lr fast": "--stages.source.lr is 'fast', and must be a number.",
    "--stages.source.steps 0": "In the stage 'source'",
    "--stages.source.model best": "reads a model 'best'",
    "--stages.source FineTunr": "Did you mean 'FineTuner'?",
    "--stages.source nowhere.Stage": "No module named 'nowhere'",
    "--stages.source json.JSONDecoder": "which is no Stage",
    "--stages.source null --stages.target null": "no stages",
    "--stages.source null --data.budget 0": "No stage of the recipe can run",
    "--seed_everything -1": "The seed is -1",
    "--seed_everything x": "whole number",
    "--keep_types maybe": "must be true or false",
    "--log_predictions": "needs --wandb",
    "--trainer.precision 8": "bf16-mixed",
    "--trainer.precision 64": "cannot train",
    "--trainer.accelerator abacus": "abacus",
    "--trainer.devices 0": "devices",
    "--trainer.strategy ddp_spawn": "--trainer.strategy ddp",
    "--trainer.max_steps 0": "must be above 0",
    "--trainer.min_steps 5": "--stages.NAME.min_steps",
    "--trainer.logger Nothing": "no class 'Nothing'",
    "--trainer.logger CSVLogger": "save_dir",
    "--trainer.callbacks '[{class_path: EarlyStopping, init_args: {monitor: a, patienc: 3}}]'": "patienc",
    "--trainer.callbacks '{class_path: EarlyStopping, init_args: {monitor: a, mode: up}}'": "got up",
    "--output_dir raw.txt": "raw.txt is a file",
    "--output_dir raw.txt/run": "raw.txt is a file",
    "--output_dir .": "overwrites nothing",
    "--output_dir . --resume": "overwrites nothing",
    "--resume": "needs the --output_dir",
}

CONFIGS = {
    "stages: [a": "not valid YAML",
    "stages:\n  target: {lr: 1}\n  target: {steps: 2}": "'target' stands twice, on line 3",
    "stages: {idle: Stage}": "defines no `run`",
    "output_dir: [a]": "must be one name or folder",
    "- a": "must be mappings",
    "stages: [{class_path: ner_da.FineTuner}]": "must be mappings",
    "stages: {source: 3}": "must be a mapping",
    "stages: {extra: {lr: 1}}": "has no class_path",
    "stages: {a b: ner_da.FineTuner}": "stage name 'a b'",
    "stages: {source: {lrr: 1}}": "Did you mean 'lr'?",
    "stages: {source: {steps: 1.5}}": "--stages.source.steps is '1.5', and must be a whole number.",
    "data: 3": "`data` is 3",
    "data: {reading: 3}": "data.reading",
    "data: {unlabeled: <list given in Python>}": "Give --data.unlabeled",
    "trainer: {device: 2}": "Did you mean 'devices'?",
    "encodr: x": "Did you mean 'encoder'?",
    "examples: {a: b}": "must be a list",
    "extends: bad.yaml": "extends itself",
    "extends: nothing": "neither a config file nor a preset",
}


@pytest.fixture
def refusal(capsys, monkeypatch):
    Path("raw.txt").write_text("Just some text that nobody has labelled.\nAnd a second line of it.\n")
    Path("ragged.conll").write_text("Ada B-PER\nflew O\nto O\nLagos\n. O\n")
    monkeypatch.setattr(Pipeline, "execute", lambda *_: pytest.fail("A stage ran."))

    def run(*args):
        before = set(Path().rglob("*"))
        capsys.readouterr()
        assert main(["fit", *args]) == 1
        out, err = capsys.readouterr()
        assert set(Path().rglob("*")) == before
        assert not out
        assert err.count("error: ") == 1
        message = err.partition("error: ")[2]
        assert message.count("\n") <= 2
        assert not {"Union", "<class", "typing.", "Namespace"} & {*message.split()}
        return message

    return run


@pytest.mark.parametrize(("options", "cause"), OPTIONS.items(), ids=list(OPTIONS))
def test_bad_option(options, cause, refusal, tiny_args):
    assert cause in refusal("--config", "finetune", *tiny_args, *shlex.split(options))


@pytest.mark.parametrize(("text", "cause"), CONFIGS.items(), ids=list(CONFIGS))
def test_bad_config(text, cause, refusal, tiny_args):
    Path("bad.yaml").write_text(text)
    assert cause in refusal("--config", "finetune", "--config", "bad.yaml", *tiny_args)


def test_nothing_to_do(refusal):
    assert "--config quickstart" in refusal()
    assert "--config quickstart" in refusal("quickstart")
    assert "no run to resume" in refusal("--output_dir", "nowhere", "--resume")


def test_every_stage_is_checked_before_the_first_runs(encoder, files):
    class Fussy(FineTuner):
        def check(self, state):
            raise NerDaError(f"{self.name} objects")

    with pytest.raises(NerDaError, match="last objects"):
        Pipeline({"first": FineTuner(steps=1), "last": Fussy()}, encoder).fit(CrossDomainDataModule(**files))
    assert not list(Path().iterdir())
