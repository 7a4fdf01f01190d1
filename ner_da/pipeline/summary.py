"""The tables that close a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ner_da.data.example import Example
from ner_da.evaluation.tables import percent, score_table


def print_summary(metrics: Mapping[str, Any], examples: Sequence[Example]) -> None:
    console = Console(highlight=False)
    table = Table("stage", "class", "sentences", "seconds", "validation F1", "kept", title="Stages")
    for column in table.columns[2:5]:
        column.justify = "right"
    if start := metrics.get("start"):
        table.add_row("–", "the given tagger", "", "", percent(start["f1"]), "")
    for record in metrics["stages"]:
        f1 = percent(record["val"]["f1"]) if record["val"] and record["models"] else "–"
        cells = (record["key"], record["name"], f"{record['sentences']:,}", f"{record['seconds']:.1f}", f1)
        table.add_row(*map(Text, cells), "yes" if record["kept"] else "no")
    console.print(table)
    if metrics["test"]:
        console.print(score_table(metrics["test"], "Test"))
    for example in examples:
        found = ", ".join(f"{entity.text} ({entity.label} {entity.score:.2f})" for entity in example.entities)
        console.print(Text(f"{example.text}\n  → {found or 'no entities'}"))
