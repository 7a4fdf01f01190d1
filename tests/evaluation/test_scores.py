import random

import numpy as np
import pytest
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from ner_da import Example
from ner_da.evaluation.bootstrap import difference_interval, f1_intervals, f1_of, sentence_counts
from ner_da.evaluation.metric import SpanF1
from ner_da.evaluation.scores import score

TAGS = ["O", "O", "O", "B-A", "I-A", "B-B", "I-B", "B-C"]


def examples(rows):
    return [
        Example.from_words(["w"] * len(row), [(s, e + 1, t) for t, s, e in get_entities(row)]) for row in rows
    ]


@pytest.mark.parametrize("seed", range(10))
def test_scores_agree_with_seqeval(seed):
    rng = random.Random(seed)
    truth = [rng.choices(TAGS, k=rng.randint(1, 12)) for _ in range(40)]
    guess = [[rng.choice([*TAGS, "B-D"]) if rng.random() < 0.3 else tag for tag in row] for row in truth]
    oracle = classification_report(truth, guess, output_dict=True, zero_division=0)
    gold, predicted = examples(truth), examples(guess)
    ours, metric = score(gold, predicted), SpanF1()
    metric.update(predicted[:7], gold[:7])
    metric.update(predicted[7:], gold[7:])
    for name, row in [("micro avg", ours), ("micro avg", metric.compute()), *ours["per_type"].items()]:
        expected = [oracle[name][key] for key in ("f1-score", "precision", "recall")]
        assert [float(row[key]) for key in ("f1", "precision", "recall")] == pytest.approx(expected)
    assert f1_of(sentence_counts(gold, predicted).sum(0)) == pytest.approx(ours["f1"])


def test_types_match_by_name_and_undeclared_ones_are_not_judged():
    predicted = [Example.from_text("Ada in Lagos", [(0, 3, "PER"), (7, 12, "LOC")])]
    assert score([Example.from_text("Ada in Lagos", [(0, 3, "person")])], predicted)["precision"] == 0.5
    partial = Example.from_text("Ada in Lagos", [(0, 3, "person")], annotated=frozenset({"person"}))
    assert score([partial], predicted)["f1"] == 1


def test_nothing_to_find_scores_zero():
    assert score([], []) == {"f1": 0, "precision": 0, "recall": 0, "per_type": {}}


def counts(rng, accuracy, seeds=3, sentences=400):
    correct = rng.random((seeds, sentences)) < accuracy
    return np.stack([correct, np.ones_like(correct), np.ones_like(correct)], -1).astype(int)


def test_the_interval_of_one_run_is_that_of_a_proportion():
    run = counts(np.random.default_rng(0), 0.7)[0]
    share = run[:, 0].mean()
    margin = 1.96 * (share * (1 - share) / 400) ** 0.5
    assert f1_intervals([run])[0] == pytest.approx((share - margin, share + margin), abs=0.006)


def test_the_paired_interval_finds_a_real_gain_and_seldom_a_false_one():
    rng = np.random.default_rng(0)
    assert difference_interval(counts(rng, 0.8), counts(rng, 0.7))[0] > 0
    intervals = [difference_interval(counts(rng, 0.7), counts(rng, 0.7)) for _ in range(20)]
    assert sum(low <= 0 <= high for low, high in intervals) >= 18
    same = counts(rng, 0.7)
    assert difference_interval(same, same) == (0, 0)
