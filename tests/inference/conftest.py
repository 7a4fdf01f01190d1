import json

import pytest

from ner_da import Tagger
from ner_da.cli import main


@pytest.fixture(scope="session")
def tagger(trained):
    return Tagger.load(trained, "cpu", "32")


@pytest.fixture
def run(capsys):
    """Runs a command that must succeed, and returns its output."""

    def run(*args):
        capsys.readouterr()
        status = main(list(map(str, args)))
        captured = capsys.readouterr()
        assert status == 0, captured.err
        return captured

    return run


@pytest.fixture
def rows(run):
    return lambda *args: [json.loads(line) for line in run(*args).out.splitlines()]


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail, and returns its message."""

    def refusal(*args):
        assert main(list(map(str, args))) == 1
        return capsys.readouterr().err

    return refusal
