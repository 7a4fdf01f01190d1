import io
import json
import re
import shlex
import shutil
from pathlib import Path

from ner_da import Tagger
from ner_da.data.readers import read

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return "".join(
        re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    )


def test_the_walkthrough_runs_as_written(trained, tmp_path, monkeypatch, run):
    monkeypatch.chdir(shutil.copytree(DOCS / "examples", tmp_path / "examples"))
    for line in blocks("walkthrough.md", "bash").replace("\\\n", "").splitlines():
        words = [trained if word == "dslim/bert-base-NER" else word for word in shlex.split(line)]
        if words[0] == "echo":
            monkeypatch.setattr("sys.stdin", io.StringIO(words[1]))
        output = run(*words[words.index("ner-da") + 1 :]).out
    assert json.loads(output)["text"].startswith("Grey Fulmar")
    assert set(Tagger.load("runs/first").types) == {"person", "port", "vessel"}
    assert set(Tagger.load("port-tagger").types) == {"person", "port", "vessel", "ORG"}
    suggested = {example.text for example in read("next.jsonl")}
    assert len(suggested) == 10
    assert not suggested & {example.text for example in read("annotated.jsonl") + read("held-out.jsonl")}
    assert len(read("tagged.jsonl")) == len(read("raw"))


def test_the_python_of_the_deployment_page_runs(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DOCS / "examples", tmp_path / "examples"))
    names = {}
    exec(blocks("deploy.md", "python").replace('"dslim/bert-base-NER"', repr(trained)), names)
    assert len(names["batch"]) == 10 and not Tagger.load("tagger-int8").is_trainable
