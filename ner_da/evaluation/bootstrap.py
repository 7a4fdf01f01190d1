"""Intervals for F1 and for differences in F1, by resampling sentences."""

from collections.abc import Sequence

import numpy as np

from ner_da.data.example import Example
from ner_da.evaluation.scores import spans

RESAMPLES = 2000


def sentence_counts(
    gold: Sequence[Example], predicted: Sequence[Example], label: str | None = None
) -> np.ndarray:
    """(sentences, 3): the correct, predicted and gold entities of each sentence, of one type or of all."""
    rows = [
        [sum(label in (None, span[2]) for span in found) for found in (truth & guess, guess, truth)]
        for truth, guess in map(spans, gold, predicted)
    ]
    return np.array(rows, dtype=np.int64).reshape(-1, 3)


def f1_of(counts: np.ndarray) -> np.ndarray:
    """F1 from (…, 3) totals."""
    return 2 * counts[..., 0] / np.maximum(counts[..., 1] + counts[..., 2], 1)


def resampled_f1(counts: np.ndarray) -> np.ndarray:
    """(resamples, runs) F1 values from (runs, sentences, 3) counts. Every call draws the same sentences."""
    rng, sentences = np.random.default_rng(0), counts.shape[1]
    table = counts.transpose(1, 0, 2).reshape(sentences, -1).astype(np.float64)
    totals = [
        np.bincount(rng.integers(sentences, size=sentences), minlength=sentences) @ table
        for _ in range(RESAMPLES)
    ]
    return f1_of(np.reshape(totals, (RESAMPLES, -1, 3)))


def f1_intervals(counts: Sequence[np.ndarray]) -> list[tuple[float, float]]:
    """The 95% interval of F1 for each of several `sentence_counts` on one split."""
    return list(map(_central, resampled_f1(np.stack(counts)).T))


def difference_interval(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the mean gain in F1, from (seeds, sentences, 3) counts that are paired on both.

    Sentences and seeds are both resampled, so luck in either widens the interval.
    """
    gains = resampled_f1(ours) - resampled_f1(theirs)
    seeds = np.random.default_rng(1).integers(gains.shape[1], size=gains.shape)
    return _central(np.take_along_axis(gains, seeds, 1).mean(1))


def _central(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
