import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
from transformers import AutoModelForTokenClassification

import tiny
from ner_da import NerDaError, Tagger

TEXTS = [example.text for example in tiny.sentences("chat", 20)]
FILES = ["config.json", "head.safetensors", "model.safetensors", "tagger.json", "tokenizer.json"]


@pytest.fixture
def folder(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "model"))


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_saved_tagger_is_whole_and_the_same(trained, tmp_path):
    tagger = Tagger.load(trained)
    tagger.hidden_types, tagger.max_pieces = frozenset({"ORG"}), 32
    tagger.save(tmp_path / "model")
    loaded = Tagger.load(tmp_path)
    assert (loaded.types, loaded.max_pieces) == (["LOC", "PER"], 32)
    assert loaded.predict(TEXTS) == tagger.predict(TEXTS)
    assert sorted(file.name for file in (tmp_path / "model").iterdir()) == ["README.md", *FILES]
    assert len({file.stat().st_mode for file in (tmp_path / "model").iterdir()}) == 1


def test_saving_replaces_only_a_tagger_and_only_when_told(tagger, folder):
    with pytest.raises(NerDaError, match="already holds"):
        tagger.save(folder)
    with pytest.raises(NerDaError, match="not a saved tagger"):
        tagger.save(folder.parent, overwrite=True)
    tagger.save(folder, overwrite=True)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-9])])
def test_a_damaged_file_is_named(folder, name, damage):
    damage(folder / name)
    with pytest.raises(NerDaError, match=f"damaged.*{name}"):
        Tagger.load(folder)


@pytest.mark.parametrize("change", [{"format_version": 99}, {"runtime": "future"}])
def test_a_newer_model_is_refused(folder, change):
    edit(folder / "tagger.json", **change)
    with pytest.raises(NerDaError, match="Upgrade ner-da"):
        Tagger.load(folder)


def test_windows_line_ends_are_no_damage(folder):
    for file in folder.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert Tagger.load(folder).types == ["LOC", "ORG", "PER"]


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    tiny.save_model(tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(tmp_path / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(NerDaError, match="custom code"):
        Tagger.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_pickled_weights_run_no_code(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    tiny.save_model(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save({"weight": Touching()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(NerDaError, match="Cannot load"):
        Tagger.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_cached_hub_model_loads_without_asking_the_hub(trained, tmp_path, monkeypatch, is_ours):
    repository = tmp_path / "models--owner--name"
    snapshot = repository / "snapshots" / ("a" * 40)
    if is_ours:
        shutil.copytree(trained, snapshot)
    else:
        tiny.save_model(snapshot, factory=AutoModelForTokenClassification, id2label={0: "O", 1: "I-PER"})
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert Tagger.load("owner/name").predict(TEXTS) == Tagger.load(snapshot).predict(TEXTS)


def test_what_is_no_model_is_explained(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    causes = {
        tmp_path / "absent": "no such folder",
        tmp_path / "empty": "holds no model",
        folder / "config.json": "is a file",
        "runs/absent": "runs/absent",
    }
    for name, cause in causes.items():
        with pytest.raises(NerDaError, match=cause):
            Tagger.load(name)
