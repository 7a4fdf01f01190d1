import json
import subprocess
import sys

import pytest

from ner_da.cli import main
from ner_da.data.checks import find_problems
from ner_da.data.example import Example

COLUMNS = "Ada\tB-PER\nflew\tO\n\nin\tO\nNew-\tB-LOC\nYork\tI-LOC\n\n"


def check(capsys, *args):
    status = main(["check", "--json", *map(str, args)])
    return status, json.loads(capsys.readouterr().out)


def test_check_counts(save, capsys):
    status, summary = check(capsys, save(COLUMNS * 5))
    assert (status, summary["sentences"], summary["tokens"]) == (0, 10, 25)
    assert (summary["entities"], summary["problems"]) == ({"LOC": 5, "PER": 5}, [])
    main(["check", str(save(COLUMNS * 5))])
    assert "10 sentences, 25 tokens, 10 entities" in capsys.readouterr().out


@pytest.mark.parametrize(
    "content", ["a\tO\nb\nc\tO\nd\tB-\ne\tO\n", '{"text": "a"}\n{oops\n\n{"text": 1}\n{"text": "b"}\n']
)
def test_check_lists_every_malformed_line_and_fails(save, capsys, content):
    path = save(content)
    status, summary = check(capsys, path)
    assert status == 1
    assert [problem.split(": ")[0] for problem in summary["problems"]] == [
        f"{path}, line {n}" for n in (2, 4)
    ]


def test_check_finds_overlap_after_folding(save, capsys):
    _, (_, second) = check(capsys, save(COLUMNS), save("ＡＤＡ  Flew\nOther\n", "pool.txt"))
    assert "has 1 of its 2 sentences" in second["problems"][0]


def test_check_takes_a_corpus(capsys):
    _, summaries = check(capsys, "sample-gaming")
    assert [summary["file"] for summary in summaries] == [
        f"sample-gaming:{s}" for s in ("train", "val", "test")
    ]


def test_check_gives_an_encoders_unknown_rate(save, capsys):
    vocabulary = save("[UNK]\n[CLS]\n[SEP]\nada\nflew\n", "encoder/vocab.txt")
    _, summary = check(capsys, save("Ada flew 北 北\n"), "--encoder", vocabulary.parent)
    assert summary["unknown_token_rate"] == 0.5
    assert "'北'" in summary["problems"][0]


@pytest.mark.parametrize(
    ("spans", "problem"),
    [
        ([[(0, 13, "A"), (8, 13, "A")]], "nested spans"),
        ([[(0, 7, "A"), (5, 13, "A")]], "overlapping spans"),
        ([[(8, 11, "A")]], "misaligned spans"),
        ([[(0, 4, "PER"), (8, 13, "person")]], "PER (5) and person (5)"),
        ([[(0, 4, "LOCATION"), (8, 13, "LOCATON")]], "LOCATION (5) and LOCATON (5)"),
        ([[(0, 4, "A")], []], "repeated with different labels"),
    ],
)
def test_each_kind_of_problem_takes_one_line(spans, problem):
    (line,) = find_problems("f", [Example.from_text("Bank of Lagos", each) for each in spans] * 5)
    assert problem in line


def test_rare_types():
    (line,) = find_problems("f", [Example.from_text("Ada", [(0, 3, "PER")])] * 4)
    assert "rare types" in line


def test_convert_to_jsonl_and_back_keeps_the_tokens(save, tmp_path, capsys):
    output = tmp_path / "new" / "data.jsonl"
    assert main(["convert", str(save(COLUMNS)), "--output", str(output)]) == 0
    assert main(["convert", str(output), "--to", "columns"]) == 0
    assert capsys.readouterr().out == COLUMNS


def test_convert_passes_its_reading_options_on(save, capsys):
    path = save("Zoë\t1\n", encoding="cp1252")
    main(["convert", str(path), "--encoding", "cp1252", "--tag-names", "O, B-PER", "--types", "PER,LOC"])
    row = json.loads(capsys.readouterr().out)
    assert (row["entities"][0]["text"], row["annotated_types"]) == ("Zoë", ["LOC", "PER"])


def test_convert_replaces_a_file_only_when_told_to_and_when_it_succeeds(save, tmp_path, capsys):
    good, bad, output = save(COLUMNS), save(COLUMNS + "oops\n", "bad.txt"), save("precious", "out")
    assert main(["convert", str(good), "--output", str(output)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["convert", str(bad), "--output", str(output), "--overwrite"]) == 1
    assert (output.read_text(), set(tmp_path.iterdir())) == ("precious", {good, bad, output})
    assert main(["convert", str(good), "--to", "columns", "--output", str(output), "--overwrite"]) == 0
    assert output.read_text() == COLUMNS


def test_neither_command_loads_torch(save):
    code = (
        "import sys; from ner_da.cli import main; main(['check', sys.argv[1]]);"
        "main(['convert', sys.argv[1]]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, save(COLUMNS)], capture_output=True).returncode == 0
