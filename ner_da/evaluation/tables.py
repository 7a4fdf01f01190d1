"""Scores for the terminal."""

from rich.table import Table
from rich.text import Text

from ner_da.evaluation.scores import Score


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def score_table(score: Score, title: str) -> Table:
    table = Table("type", "precision", "recall", "F1", "entities", title=Text(title))
    for column in table.columns[1:]:
        column.justify = "right"
    total = {**score, "support": sum(row["support"] for row in score["per_type"].values())}
    for name, row in [*score["per_type"].items(), ("all", total)]:
        if row is total:
            table.add_section()
        table.add_row(
            Text(name), *(percent(row[key]) for key in ("precision", "recall", "f1")), f"{row['support']:,}"
        )
    return table
