"""From the runs of a comparison to a table with verdicts, and a learning curve."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from rich.table import Table
from rich.text import Text

from ner_da.evaluation.bootstrap import difference_interval, f1_of
from ner_da.evaluation.tables import percent

REFERENCE = "finetune"


@dataclass(frozen=True)
class Outcome:
    """One run of a comparison.

    Attributes:
        labels: The labelled target sentences that it trained on.
        validation_labels: The further labelled sentences that it could decide by.
        counts: `sentence_counts` on the scored split.
        is_undone: Whether its guard undid the adaptation.
    """

    recipe: str
    seed: int
    labels: int
    validation_labels: int
    counts: list[list[int]]
    seconds: float
    is_undone: bool


@dataclass(frozen=True)
class Row:
    """A recipe at one budget, over the seeds. Scores are fractions; `gain` is over plain fine-tuning."""

    labels: int
    recipe: str
    f1: float
    spread: float | None
    f1_by_seed: list[float]
    gain: float | None
    interval: tuple[float, float] | None
    verdict: str
    seconds: float
    undone: int
    validation_labels: int


def summarise(outcomes: Sequence[Outcome]) -> list[Row]:
    recipes = list(dict.fromkeys(outcome.recipe for outcome in outcomes))
    ordered = sorted(outcomes, key=lambda o: (o.labels, recipes.index(o.recipe), o.seed))
    cells = {key: list(runs) for key, runs in groupby(ordered, lambda o: (o.labels, o.recipe))}
    return [_row(runs, cells[labels, REFERENCE]) for (labels, _), runs in cells.items()]


def _row(runs: list[Outcome], reference: list[Outcome]) -> Row:
    ours, theirs = (np.array([run.counts for run in each]) for each in (runs, reference))
    scores = f1_of(ours.sum(1)).tolist()
    gain, interval, verdict = None, None, "reference"
    if runs is not reference:
        gain = statistics.mean(scores) - float(f1_of(theirs.sum(1)).mean())
        interval = difference_interval(ours, theirs)
        verdict = "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "no measurable difference"
    return Row(
        labels=runs[0].labels,
        recipe=runs[0].recipe,
        f1=statistics.mean(scores),
        spread=statistics.stdev(scores) if len(scores) > 1 else None,
        f1_by_seed=scores,
        gain=gain,
        interval=interval,
        verdict=verdict,
        seconds=statistics.mean(run.seconds for run in runs),
        undone=sum(run.is_undone for run in runs),
        validation_labels=runs[0].validation_labels,
    )


def comparison_table(rows: Sequence[Row], split: str) -> Table:
    seeds = len(rows[0].f1_by_seed)
    caption = (
        f"The runs could decide by {rows[0].validation_labels:,} validation sentences beside the labels."
    )
    if seeds < 3:
        caption += " With fewer than 3 seeds the intervals miss most of the luck of training."
    table = Table(title=f"F1 on the {split} split, over {seeds} seeds", caption=caption)
    for heading in ("labels", "recipe", "F1", f"gain over {REFERENCE} (95%)", "verdict", "seconds"):
        table.add_column(
            heading, justify="left" if heading in ("recipe", "verdict") else "right", overflow="fold"
        )
    for number, row in enumerate(rows):
        if number and row.labels != rows[number - 1].labels:
            table.add_section()
        f1 = percent(row.f1) + ("" if row.spread is None else f" ± {percent(row.spread)}")
        gain = (
            ""
            if row.gain is None or row.interval is None
            else "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in (row.gain, *row.interval)))
        )
        verdict = row.verdict + (f"; undone in {row.undone}" if row.undone else "")
        table.add_row(f"{row.labels:,}", Text(row.recipe), f1, gain, verdict, f"{row.seconds:.0f}")
    return table


def draw_learning_curve(rows: Sequence[Row], split: str, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained")
    axes = figure.subplots()
    lines, recipes = [], list(dict.fromkeys(row.recipe for row in rows))
    for recipe in recipes:
        points = [(row.labels, 100 * row.f1, 100 * (row.spread or 0)) for row in rows if row.recipe == recipe]
        labels, f1, spread = zip(*points, strict=True)
        lines.append(axes.errorbar(labels, f1, spread, marker="o", capsize=3))
    axes.set(xlabel="labelled target sentences", ylabel=f"{split} F1 (mean and standard deviation)")
    axes.set_xticks(sorted({row.labels for row in rows}))
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, recipes).get_texts():
        text.set_parse_math(False)
    figure.savefig(file, format="png")
