import json
import subprocess
import threading

import pytest

from ner_da.cli.bursts import bursts
from ner_da.data.example import Example
from ner_da.data.readers import read
from ner_da.evaluation.scores import score

TEXT = "talks with Ada\nended in Oslo .\n\nthe report said Acme .\n"


@pytest.mark.parametrize(
    ("unit", "texts"),
    [
        ("line", TEXT.splitlines()),
        ("paragraph", TEXT.strip().split("\n\n")),
        ("file", [TEXT.strip()]),
    ],
)
def test_predict_takes_a_line_a_paragraph_or_a_file(trained, tmp_path, rows, unit, texts):
    (tmp_path / "a.txt").write_text(TEXT)
    found = rows("predict", "--model", trained, "--input", tmp_path, "--unit", unit)
    assert [(row["file"], row["text"]) for row in found] == [("a.txt", text) for text in texts]
    names = [row["text"][e["start"] : e["end"]] for row in found for e in row["entities"]]
    assert names == ["Ada", "Oslo", "Acme"]


def test_predict_keeps_given_words(trained, tmp_path, run):
    (tmp_path / "words.conll").write_text("talks O\nwith O\nAda O\nended O\nU.S.-led O\n(a) O\n")
    output = run("predict", "--model", trained, "--input", tmp_path / "words.conll", "--to", "columns").out
    words, tags = zip(*(line.split("\t") for line in output.strip().splitlines()), strict=True)
    assert words == ("talks", "with", "Ada", "ended", "U.S.-led", "(a)") and tags[2] == "B-PER"


def test_test_scores_what_predict_writes(trained, files, tmp_path, run, rows):
    args = ["--model", trained, "--input", files["test"]]
    run("predict", *args, "--output", tmp_path / "out.jsonl")
    expected = score(read(files["test"]), read(tmp_path / "out.jsonl"))
    assert rows("test", *args, "--json") == [expected] and 0 < expected["f1"] < 1


def test_test_matches_types_by_name_or_by_the_map(trained, files, tmp_path, run, rows, refusal):
    with open(files["test"]) as given:  # noqa: PTH123
        (tmp_path / "renamed.conll").write_text(
            given.read().replace("-PER", "-person").replace("-LOC", "-city")
        )
    args = ["test", "--model", trained, "--json", "--input", tmp_path / "renamed.conll"]
    assert "does not tag city" in run(*args).err
    assert rows(*args, "--type_map", "LOC=city")[0]["f1"] == rows(*args[:-1], files["test"])[0]["f1"]
    assert "'LCO'" in refusal(*args, "--type_map", "LCO=city")
    assert "'town'" in refusal(*args, "--type_map", "LOC=town")
    assert "MODEL=DATA" in refusal(*args, "--type_map", "city")


@pytest.mark.parametrize(
    ("option", "value"), [("--device", "gpu"), ("--device", "cuda:99"), ("--precision", "8")]
)
def test_a_bad_setting_is_named_and_leaves_no_file(trained, files, tmp_path, refusal, option, value):
    args = ["--model", trained, "--input", files["test"], "--output", tmp_path / "out"]
    message = refusal("predict", *args, option, value)
    assert repr(value) in message and "Choose from" in message and not any(tmp_path.iterdir())


def test_a_pipe_gets_each_answer_before_it_sends_more(trained, command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, "predict", "--model", trained], text=True, **pipes) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            for text in ["talks with Ada ended .", "", "the report said Acme ."]:
                print(text, file=process.stdin, flush=True)
                assert json.loads(process.stdout.readline())["text"] == text
            # A reader that leaves, as `head` does, ends the command quietly while its input is still open.
            process.stdout.close()
            print("one more", file=process.stdin, flush=True)
            assert (process.wait(), process.stderr.read()) == (0, "")
        finally:
            watchdog.cancel()
            process.kill()


def test_bursts_keep_the_order_and_pass_on_errors():
    def texts():
        yield from map(Example.from_text, map(str, range(3000)))
        raise OSError("cut short")

    seen = []
    with pytest.raises(OSError, match="cut short"):
        for burst in bursts(texts()):
            seen.extend(example.text for example in burst)
    assert seen == list(map(str, range(3000)))
