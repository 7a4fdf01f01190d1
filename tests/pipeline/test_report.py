"""The error analysis, and the page that shows it."""

from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ner_da import (
    CrossDomainDataModule,
    DomainDataModule,
    Example,
    FineTuner,
    Pipeline,
    Stage,
    Tagger,
    read,
    score,
)
from ner_da.evaluation.charts import Axis
from ner_da.evaluation.mistakes import confusion, outcomes
from ner_da.evaluation.scores import Counts, count_by_type

TEXT = "abcdefghijklmnopqrstuvwxyz"
SPANS = st.sets(st.tuples(st.integers(0, 20), st.integers(1, 5), st.sampled_from("AB")), max_size=6).map(
    lambda spans: Example.from_text(TEXT, [(start, start + size, label) for start, size, label in spans])
)


class Page(HTMLParser):
    def __init__(self, file="run/report.html"):
        super().__init__()
        self.tags, self.attributes, self.sections, self.text = Counter(), set(), [], ""
        self.feed(Path(file).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= dict(attributes).keys()
        if tag == "section":
            self.sections.append(attributes[0][1])

    def handle_data(self, data):
        self.text += data


def test_each_kind_of_error():
    gold = Example.from_text(TEXT, [(0, 2, "A"), (3, 6, "A"), (7, 9, "A"), (10, 12, "B"), (20, 25, "B")])
    guesses = [(0, 2, "A"), (4, 6, "A"), (7, 9, "B"), (12, 14, "B"), (20, 21, "B"), (22, 25, "B")]
    found = outcomes([gold], [Example.from_text(TEXT, guesses)])
    assert sorted((outcome.kind, (outcome.predicted or outcome.gold)[0]) for outcome in found) == [
        ("boundary", 4),
        ("boundary", 22),
        ("correct", 0),
        ("missed", 10),
        ("spurious", 12),
        ("spurious", 20),
        ("type", 7),
    ]
    assert confusion(found) == {("A", "A"): 2, ("A", "B"): 1, ("B", "B"): 1, ("B", None): 1, (None, "B"): 2}


@settings(derandomize=True, deadline=None, database=None)
@given(SPANS, SPANS)
def test_outcomes_agree_with_the_scorer_and_leave_no_overlap_unpaired(gold, predicted):
    found = outcomes([gold], [predicted])
    for label, counts in count_by_type([gold], [predicted]).items():
        wanted = [outcome for outcome in found if outcome.gold and outcome.gold[2] == label]
        got = sum(bool(outcome.predicted) and outcome.predicted[2] == label for outcome in found)
        assert counts == Counts(sum(outcome.kind == "correct" for outcome in wanted), got, len(wanted))
    missed = [outcome.gold for outcome in found if outcome.kind == "missed"]
    spurious = [outcome.predicted for outcome in found if outcome.kind == "spurious"]
    assert not any(a[0] < b[1] and b[0] < a[1] for a in missed for b in spurious)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 1e4)))
def test_an_axis_holds_its_values_and_a_few_ticks(values):
    axis = Axis(values, 10, 110)
    assert all(10 <= axis(value) <= 110 for value in [*values, *axis.ticks])
    assert 2 <= len(axis.ticks) <= 8


def test_the_page_has_every_part_and_fetches_nothing(encoder, files):
    source = DomainDataModule(files["source"], val=files["source"])
    data = CrossDomainDataModule(**{**files, "source": source}, budget=20)
    run = Pipeline.from_config("pdaln", encoder=encoder, output_dir="run", trainer={"max_steps": 2}).fit(data)
    page = Page()
    assert page.sections == ["stages", "types", "confusion", "errors", "curves", "selection", "features"]
    assert f"{100 * run.metrics['test']['f1']:.1f}test F1" in page.text
    assert not {"src", "href"} & page.attributes
    assert "url(" not in page.text


def test_the_users_text_stays_text(encoder):
    label = '"><img src=x onerror=alert(1)>'
    train, test = (
        [
            Example.from_text(f"<script>{n}</script> 张三去了北京{{{{ 7 * 7 }}}}", [(19, 21, label)])
            for n in part
        ]
        for part in ("1234", "56")
    )
    data = CrossDomainDataModule(target=train, test=test)
    Pipeline([FineTuner(steps=1, lr=0, head_lr=0)], encoder, "<i>run").fit(data)
    page = Page("<i>run/report.html")
    assert not {"script", "img"} & page.tags.keys()
    assert all(part in page.text for part in (label, "<script>5</script>", "北京{{ 7 * 7 }}", "<i>run"))


@pytest.mark.parametrize(
    ("absent", "shown"), [(["test"], "On the validation split"), (["val", "test"], "No scores")]
)
def test_the_page_says_which_split_it_shows(absent, shown, fit):
    assert fit(*(f"--data.{split}=null" for split in absent))["test"] is None
    assert shown in Page().text
    assert ("had no validation data" in Page().text) == ("val" in absent)


def test_the_first_gain_is_over_the_given_tagger(fit, trained, files, capsys):
    metrics = fit("--encoder", trained, "--stages.target.lr=0.1", "--trainer.precision=32")
    val = read(files["val"])
    before = score(val, Tagger.load(trained, precision="32").predict(val))
    assert metrics["start"] == before
    (after,) = (record["val"] for record in metrics["stages"])
    assert after["f1"] < before["f1"]
    assert f"{100 * (after['f1'] - before['f1']):+.1f}" in Page().text
    assert "given" in capsys.readouterr().out


def test_a_stages_findings_and_data_from_python_are_in_words(encoder, files):
    class Finder(Stage):
        def run(self, state):
            state.notes["summary"] = {"plain_f1": 0.5, "is_new": False, "samples": {"<b>": {"mean": 0.12345}}}

    data = CrossDomainDataModule(files["source"], read(files["target"]))
    Pipeline([FineTuner(steps=1), Finder()], encoder, "run").fit(data)
    assert "plain f1 50.0, is new no, samples (<b> (mean 0.123))" in Page().text
    assert "source.conll → given examples" in Page().text
