import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForTokenClassification

import tiny
from ner_da import Example, NerDaError, Tagger
from ner_da.evaluation.scores import score
from ner_da.inference import exported
from ner_da.inference.pretrained import new_bilstm

GOLD = tiny.sentences("news", 100, seed=7)
LONG = Example.from_text(" ".join(example.text for example in GOLD[:30]))
EXAMPLES = [*GOLD, LONG, Example.from_text("Ada")]


@pytest.fixture(scope="module")
def int8(tagger, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    tagger.export(folder, int8=True)
    return folder


def untrained(kind, folder):
    if kind == "bilstm":
        tagger = new_bilstm(LONG.words)
        tagger.retype(["PER"])
        tagger.is_trained, tagger.precision = True, "32-true"
        return tagger
    settings = {"id2label": dict(enumerate(["O", "B-PER", "I-PER"])), "initializer_range": 0.2}
    if kind == "modernbert":
        settings["local_attention"] = 16
    return Tagger.load(
        tiny.save_model(folder, kind, AutoModelForTokenClassification, **settings), "cpu", "32"
    )


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "modernbert", "bilstm"])
def test_fp32_gives_what_torch_gives(kind, tmp_path):
    tagger = untrained(kind, tmp_path / "given")
    tagger.export(tmp_path / "onnx")
    loaded = Tagger.load(tmp_path / "onnx")
    ours, theirs = (next(each.read(EXAMPLES)) for each in (loaded, tagger))
    torch.testing.assert_close(ours[:2], theirs[:2], atol=1e-4, rtol=0)
    ours, theirs = ([e.word_spans() for e in each.predict(EXAMPLES)] for each in (loaded, tagger))
    assert ours == theirs and any(ours)


def test_int8_is_smaller_and_as_good(tagger, int8):
    import onnx

    assert (
        sum(t.data_type == onnx.TensorProto.INT8 for t in onnx.load(int8 / "model.onnx").graph.initializer)
        == 12
    )
    ours, theirs = (score(GOLD, each.predict(GOLD))["f1"] for each in (Tagger.load(int8), tagger))
    assert ours >= theirs - 0.005 > 0.8


def test_int8_does_not_depend_on_the_batch(int8):
    tagger = Tagger.load(int8)
    assert torch.equal(tagger.embed(EXAMPLES), torch.cat([tagger.embed([e]) for e in EXAMPLES]))


def test_int8_is_the_same_on_processors_without_vnni(int8, monkeypatch):
    expected = Tagger.load(int8).embed(GOLD)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    torch.testing.assert_close(Tagger.load(int8).embed(GOLD), expected)


def test_an_export_runs_without_the_training_libraries(int8):
    code = "import sys, ner_da; ner_da.Tagger.load(sys.argv[1]).predict('Ada'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, int8], text=True).split()
    assert "onnxruntime" in modules and not {"transformers", "pytorch_lightning", "onnx"} & set(modules)


def test_an_export_holds_no_paths_of_the_machine(int8):
    assert sys.prefix.encode() not in (int8 / "model.onnx").read_bytes()


def test_the_commands_take_an_export(int8, files, rows):
    assert rows("test", "--model", int8, "--input", files["source"], "--json")[0]["f1"] > 0.8
    assert len(rows("suggest", "--model", int8, "--input", files["target"], "--count", 4)) == 4


def test_what_an_export_cannot_do_is_explained(int8, trained, encoder, files, tmp_path, refusal):
    new = tmp_path / "new"
    assert "export already" in refusal("export", "--model", int8, "--output", new)
    assert "Train it first" in refusal("export", "--model", encoder, "--output", new)
    assert "already holds" in refusal("export", "--model", trained, "--output", int8)
    assert "can train" in refusal("export", "--model", trained, "--output", trained, "--overwrite")
    assert "fixed" in refusal("test", "--model", int8, "--input", files["test"], "--precision", "bf16")
    assert not new.exists()


def test_a_missing_extra_is_named(int8, tagger, tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "find_spec", lambda name: None)
    for action in (lambda: Tagger.load(int8), lambda: tagger.export(tmp_path)):
        with pytest.raises(NerDaError, match=r"ner-da\[onnx\]"):
            action()
