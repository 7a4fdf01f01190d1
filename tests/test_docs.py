"""The commands and examples of the README and the docs run as written, page by page.

Tiny models stand in for the hub's, random sentences for corpora and the reader's files, and every stage
takes two steps. A command that this file does not know fails until it is run here or listed below.
"""

import io
import json
import re
import shlex
import shutil
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pytest
from transformers import AutoModelForCausalLM

import tiny
from ner_da import Pipeline
from ner_da.cli import main
from ner_da.data.corpora import CORPORA, Part
from ner_da.data.writers import write
from ner_da.datamodules.language import DEFAULT_ENCODERS
from ner_da.stages.generator import DEFAULT_GENERATORS
from ner_da.stages.training import TrainingStage

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
FILE_FORMATS = {".conll": "columns", ".jsonl": "jsonl", ".json": "doccano", ".txt": None}

# These blocks are run by tests/inference/test_walkthrough.py.
RUN_ELSEWHERE = {("walkthrough.md", "bash"), ("deploy.md", "python")}
# Installing needs the network; tests/test_install.py has slow tests for it.
NOT_RUN = re.compile(r"(git clone|cd|python3? -m venv|source|\.|(python3? -m )?pip install) ")
# These start processes or need an account, so they are only parsed. tests/pipeline has tests for both.
ONLY_PARSED = re.compile(r"ner-da fit .*(--trainer\.devices [2-9]|--wandb\b)")
# The runs that a page takes for granted.
EARLIER_RUNS = {
    "daml.md": "--config daml --stages.adapt ner_da.SentenceAdapter --output_dir run",
    "deploy.md": "--config finetune --output_dir runs/first",
    "runs.md": "--config finetune --output_dir runs/first",
}


@pytest.fixture(scope="module")
def hub(encoder, trained, tmp_path_factory):
    special = {"bos_token_id": 2, "eos_token_id": 3}
    gpt2 = tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2", AutoModelForCausalLM, **special)
    encoders = ["sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-cased"]
    return {
        **dict.fromkeys([*DEFAULT_ENCODERS.values(), *encoders], encoder),
        **dict.fromkeys([*DEFAULT_GENERATORS.values(), "distilbert/distilgpt2"], gpt2),
        "dslim/bert-base-NER": trained,
    }


@pytest.fixture
def stand_ins(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs" / "examples", tmp_path / "work"))
    for name, folder in hub.items():  # A folder wins over a hub name.
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(folder)
    for name, corpus in CORPORA.items():
        if not name.startswith("sample-"):
            splits = {split: Part(f"{name} {split}") for split in corpus.splits}
            small = replace(corpus, splits=splits, reader=lambda _, path: tiny.sentences("news", 40, path))
            monkeypatch.setitem(CORPORA, name, small)
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    setup = TrainingStage.setup

    def in_two_steps(self, stage):
        self.steps = 2
        setup(self, stage)

    monkeypatch.setattr(TrainingStage, "setup", in_two_steps)


def provide_files(code):
    """Writes the data files that the code reads from its own folder, unless they exist."""
    inputs = re.sub(r"(--output[ =]|> ?)\S+", "", code)
    for file in map(Path, re.findall(r"(?<![\w./-])[\w-]+\.\w+\b", inputs)):
        if file.suffix in FILE_FORMATS and not file.exists():
            examples = tiny.sentences("chat", 40, file.name)
            with file.open("w", encoding="utf-8") as opened:
                if kind := FILE_FORMATS[file.suffix]:
                    write(examples, opened, kind)
                else:
                    opened.writelines(f"{example.text}\n" for example in examples)


def commands_of(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [part for words in lines if words for part in shlex.join(words).split(" '&&' ")]


def with_first_value(args, option):
    """The arguments with one value, at most, for an option that takes several."""
    if option not in args:
        return args
    start = args.index(option) + 1
    values = list(takewhile(lambda word: not word.startswith("--"), args[start:]))
    return [*args[:start], values[0].split(",")[0], *args[start + len(values) :]]


def run_ner_da(args, capsys):
    if args[0] == "compare":
        args = with_first_value(args, "--seeds") if "--seeds" in args else [*args, "--seeds", "0"]
        args = with_first_value(args, "--budgets")
    capsys.readouterr()
    try:
        status = main(args)
    except SystemExit as stop:  # After --help or --print_config.
        status = stop.code
    output, messages = capsys.readouterr()
    assert status == 0, messages
    if "--output" in args:
        assert Path(args[args.index("--output") + 1]).stat().st_size
    else:
        assert output
    return output


def run_command(command, capsys, monkeypatch):
    words = shlex.split(command)
    if NOT_RUN.match(command):
        return
    if ONLY_PARSED.match(command):
        words.append("--print_config")
    while re.match(r"export$|[A-Z_]+=", words[0]):
        if (word := words.pop(0)) != "export":
            monkeypatch.setenv(*word.split("=", 1))
        if not words:
            return
    provide_files(" ".join(words))
    match words:
        case ["echo", text, "|", *words]:
            monkeypatch.setattr("sys.stdin", io.StringIO(text))
        case ["cat", file, "|", *words] | ["tail", "-f", file, "|", *words]:
            monkeypatch.setattr("sys.stdin", io.StringIO(Path(file).read_text(encoding="utf-8")))
    match [words[0].removeprefix(".venv/bin/"), *words[1:]]:
        case ["ner-da", *args, ">", file]:
            Path(file).write_text(run_ner_da(args, capsys), encoding="utf-8")
        case ["ner-da", *args]:
            run_ner_da(args, capsys)
        case ["make", *_] | ["python", *_]:
            check_development_command(shlex.join(words).removeprefix(".venv/bin/"))
        case _:
            pytest.fail("No test runs this command. Add it to run_command or to NOT_RUN.")


def check_development_command(command):
    """`make` and the benchmarks take minutes, so only their targets, scripts and options are looked up."""
    program, *args = shlex.split(command)
    if program == "make":
        targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
        assert {arg for arg in args if "=" not in arg} <= set(targets), command
    else:
        script = (ROOT / args[0]).read_text(encoding="utf-8")
        for option in (arg.partition("=")[0] for arg in args if arg.startswith("--") and arg != "--help"):
            assert f'"{option}"' in script, command


def load_recipe(block, text_above):
    """Saves it under the name in its first line, or else the last one above it, for later commands."""
    names = re.findall(r"^# ([\w-]+\.yaml)", block) or re.findall(r"`([\w-]+\.yaml)`", text_above)
    file = Path(names[-1] if names else "recipe.yaml")
    file.write_text(block, encoding="utf-8")
    provide_files(block)
    assert Pipeline.from_config(file).stages


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, stand_ins, capsys, monkeypatch):
    if options := EARLIER_RUNS.get(page.name):
        run_ner_da(f"fit --data.source conll2003 --data.target wikigold {options}".split(), capsys)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    fences = list(FENCE.finditer(text))
    assert 2 * len(fences) == text.count("```")
    for fence in fences:
        language, block = fence.groups()
        line = text.count("\n", 0, fence.start()) + 1
        try:
            if (page.name, language) in RUN_ELSEWHERE:
                continue
            if language in ("bash", "sh"):
                for command in commands_of(block):
                    run_command(command, capsys, monkeypatch)
            elif language == "python":
                provide_files(block)
                exec(block, names)
            elif language == "yaml":
                load_recipe(block, text[: fence.start()])
            elif language == "json":
                assert json.loads(block)
            else:
                assert language in ("", "text", "bibtex"), "No test runs this language."
                assert not re.search(r"(?m)^(\$ )?ner-da \w", block), "Mark a block of commands as `sh`."
        except BaseException as error:
            error.add_note(f"In the block at {page.name}:{line}:\n{block}")
            raise


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda p: p.name)
def test_links_and_named_commands_exist(page):
    prose = prose_of(page)
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
    for command in re.findall(r"`((?:make |python benchmarks/)[^`]+)`", prose):
        check_development_command(command)
