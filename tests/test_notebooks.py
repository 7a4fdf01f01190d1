"""Every notebook runs from top to bottom, on tiny models."""

import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from transformers import AutoModelForCausalLM

import tiny
from ner_da import Tagger

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def parameters_of(notebook):
    cell = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert cell.metadata.get("tags") == ["parameters"]
    return cell


def run(path, folder, **values):
    """The notebook's outputs, with `values` in place of its parameters."""
    notebook = nbformat.read(path, as_version=4)
    cell = parameters_of(notebook)
    cell.source = "\n".join(f"{name} = {values[name]!r}" for name in re.findall(r"(?m)^(\w+) =", cell.source))
    # With no folders of installed kernels, ipykernel offers this interpreter.
    kernels = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    assert kernels.kernel_spec.argv[0] == sys.executable
    NotebookClient(notebook, kernels, timeout=600).execute(cwd=str(folder), cleanup_kc=True)
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def shown(outputs, kind):
    return [output.data[kind] for output in outputs if kind in output.get("data", ())]


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def scored_stages(outputs):
    return re.findall(r"Validation F1 after (.+): \d+\.\d", printed(outputs))


def metrics_in(folder):
    (file,) = folder.glob("runs/*/metrics.json")
    return json.loads(file.read_text())


def check_own_data(outputs, folder):
    examples, *_, predictions, suggestions = shown(outputs, "text/html")
    assert re.findall(r"<mark[^>]*>(.*?) <small", examples) == ["pixelwitch", "night owls", "ember gulch"]
    assert (predictions.count("<p "), suggestions.count("<p ")) == (2, 5)
    metrics = metrics_in(folder)
    assert [stage["key"] for stage in metrics["stages"]] == ["source", "target"]
    assert (metrics["sentences"]["labeled"], metrics["sentences"]["unlabeled"]) == (103, 160)
    (saved,) = folder.glob("runs/*/chat-tagger")
    assert Tagger.load(saved).types == ["LOC", "ORG", "PER"]


def check_pdaln(outputs, folder):
    assert scored_stages(outputs) == ["source", "adapt", "distill", "target"]
    assert len(shown(outputs, "image/png")) == 5
    swapped, selected = (page for page in shown(outputs, "text/html") if "<mark style" in page)
    assert (swapped.count("<p "), selected.count("<p ")) == (6, 5)
    assert not list(folder.iterdir())


def check_daml(outputs, folder):
    assert len(scored_stages(outputs)) == 4
    assert re.search(r"'wanted': 30, 'sampled': [1-9]", printed(outputs))
    assert any("'entropy': " in text for text in shown(outputs, "text/plain"))
    assert [stage["name"] for stage in metrics_in(folder)["stages"]] == ["FineTuner", "EntropyMinimiser"]


CHECKS = {"01": check_own_data, "02": check_pdaln, "03": check_daml}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, encoder, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    special = {"bos_token_id": 2, "eos_token_id": 3}
    generator = tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2", AutoModelForCausalLM, **special)
    outputs = run(path, tmp_path, ENCODER=encoder, GENERATOR=generator, STEPS=4, SOURCE_STEPS=4)
    CHECKS[path.name[:2]](outputs, tmp_path)


def test_notebooks_are_stored_valid_and_without_outputs():
    assert [path.name[:2] for path in NOTEBOOKS] == list(CHECKS)
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, as_version=4)
        nbformat.validate(notebook)
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
