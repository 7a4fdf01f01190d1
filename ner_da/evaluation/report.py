"""report.html: one self-contained page that explains a fit."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, FileSystemLoader

from ner_da.configurable import IN_PYTHON
from ner_da.data.example import Example, Span
from ner_da.datamodules.language import language_of
from ner_da.evaluation.bootstrap import f1_intervals, sentence_counts
from ner_da.evaluation.charts import Axis, thinned
from ner_da.evaluation.mistakes import KINDS, Outcome, confusion, outcomes
from ner_da.evaluation.scores import Score, score
from ner_da.evaluation.tables import percent

_EXAMPLES = 5
_CONTEXT_CHARACTERS = 60
_MATRIX_TYPES = 40
_RECORD_FIELDS = {"name", "key", "kept", "seconds", "sentences", "val", "models"}


def render_report(
    title: str,
    metrics: Mapping[str, Any],
    config: Mapping[str, Any],
    notes: Mapping[str, Mapping[str, Any]],
    gold: Sequence[Example],
    predicted: Sequence[Example],
) -> str:
    """The page of a run, from its metrics.json, its config and each stage's notes.

    `gold` is the test split or, without one, the validation split; it may be empty.
    """
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "thousands": "{:,}".format, "named": _named}
    found = outcomes(gold, predicted)
    page = templates.get_template("report.html").render(
        title=title,
        config=config,
        sizes=metrics["sentences"],
        split="test" if metrics["test"] else "validation",
        sentences=len(gold),
        language="zh" if gold and language_of(gold) == "Chinese" else "",
        start=metrics.get("start"),
        stages=_stages(metrics["stages"], metrics.get("start")),
        scores=_scores(gold, predicted) if gold else None,
        matrix=_matrix(found),
        mistakes={kind: _mistakes([o for o in found if o.kind == kind]) for kind in KINDS},
        curves={key: _curves(note["curve"]) for key, note in notes.items() if note.get("curve")},
        notes=notes,
        Axis=Axis,
    )
    return page.encode(errors="replace").decode()  # Text read from JSON can hold half a surrogate pair.


def _named(data: Any) -> str:
    """A short name for what a config gives as data or as an encoder."""
    if isinstance(data, list):
        return ", ".join(map(_named, data))
    if isinstance(data, Mapping):
        return _named(data.get("init_args", {}).get("train") or data.get("class_path", "").rpartition(".")[2])
    if str(data).endswith(IN_PYTHON):
        return "a given tagger" if "Tagger" in data else "given examples"
    return PurePath(data).name if PurePath(str(data)).is_absolute() else str(data)


def _stages(records: Sequence[Mapping[str, Any]], start: Score | None) -> list[dict[str, Any]]:
    """Each gain is over the last score of the same model or, for a new one, of the main model."""
    rows, latest = [], {"main": start["f1"]} if start else {}
    for record in records:
        f1 = record["val"]["f1"] if record["val"] and record["models"] else None
        gain = None
        if f1 is not None:
            model = record["models"][0]
            before = latest.get(model, latest.get("main"))
            gain, latest[model] = None if before is None else f1 - before, f1
        facts = {key: value for key, value in record.items() if key not in _RECORD_FIELDS}
        rows.append({**record, "f1": f1, "gain": gain, "facts": _in_words(facts)})
    return rows


def _in_words(facts: Mapping[str, Any]) -> str:
    """What a stage added to its record, with F1 in percent as on the rest of the page."""
    parts = []
    for key, value in facts.items():
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, Mapping):
            value = f"({_in_words(value)})"
        elif isinstance(value, float):
            value = percent(value) if str(key).endswith("f1") else f"{value:.3g}"
        parts.append(f"{str(key).replace('_', ' ')} {value}")
    return ", ".join(parts)


def _scores(gold: Sequence[Example], predicted: Sequence[Example]) -> dict[str, Any]:
    result = score(gold, predicted)
    labels = [*result["per_type"], None]
    *intervals, overall = f1_intervals([sentence_counts(gold, predicted, name) for name in labels])
    for row, interval in zip(result["per_type"].values(), intervals, strict=True):
        row["interval"] = interval
    return {**result, "interval": overall, "support": sum(r["support"] for r in result["per_type"].values())}


def _matrix(found: Sequence[Outcome]) -> dict[str, Any]:
    counts = confusion(found)
    totals: dict[str | None, int] = {}
    for (wanted, got), count in counts.items():
        totals[wanted], totals[got] = (
            totals.get(wanted, 0) + count,
            totals.get(got, 0) + count * (got != wanted),
        )
    types = sorted((name for name in totals if name is not None), key=lambda name: -totals[name])
    labels = [*sorted(types[:_MATRIX_TYPES]), None]
    rows = [[counts[wanted, got] for got in labels] for wanted in labels]
    return {"labels": labels, "rows": rows, "left_out": max(len(types) - _MATRIX_TYPES, 0)}


def _mistakes(found: Sequence[Outcome]) -> dict[str, Any]:
    """The count, and examples spread evenly over the split."""
    return {"count": len(found), "examples": list(map(_excerpts, thinned(found, _EXAMPLES)))}


def _excerpts(outcome: Outcome) -> dict[str, tuple[str, str, str | None, str]]:
    """The same stretch of text for each side that has a span: (before, entity, type, after)."""
    sides = {"gold": outcome.gold, "predicted": outcome.predicted}
    present: dict[str, Span] = {side: span for side, span in sides.items() if span}
    text = outcome.example.text
    low = max(min(span[0] for span in present.values()) - _CONTEXT_CHARACTERS, 0)
    high = max(span[1] for span in present.values()) + _CONTEXT_CHARACTERS
    opening, closing = "…" * (low > 0), "…" * (high < len(text))
    return {
        side: (opening + text[low:start], text[start:end], label, text[end:high] + closing)
        for side, (start, end, label) in present.items()
    }


def _curves(points: Sequence[Mapping[str, float]]) -> dict[str, list[tuple[float, float]]]:
    """Each logged term as (step, value) pairs."""
    names = dict.fromkeys(name for point in points for name in point if name not in ("step", "gradient_norm"))
    return {name: thinned([(p["step"], p[name]) for p in points if name in p], 300) for name in names}
