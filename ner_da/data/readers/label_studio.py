"""Label Studio's tasks, from its JSON export or from its flat JSON-MIN and CSV ones."""

from collections.abc import Iterator
from typing import Any

from ner_da.data.example import Example
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.readers.row import Row, take_list, take_text
from ner_da.data.readers.spans import Mention, build_example


def _is_task(row: Row) -> bool:
    return isinstance(row.get("data"), dict) and "text" not in row


def _flat_key(row: Row) -> str | None:
    for key, value in row.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and "labels" in value[0]:
            return key
    return None


def matches(row: Row) -> bool:
    return _is_task(row) or "annotation_id" in row or _flat_key(row) is not None


def parse(row: Row, reading: Reading) -> Example:
    results: list[Row] | None
    if _is_task(row):
        results = None if reading.labeled is False else _results(row, reading)
        # The rest of a task is the tool's bookkeeping; the user's own fields are under `data`.
        fields = ({"id": row["id"]} if "id" in row else {}) | row["data"]
        row.clear()
        row.update(fields)
    else:
        results = [{"value": value} for value in _objects(row, _flat_key(row) or "label", lenient=True)]
        results = results if results or row.get("annotation_id") else None
    strings = [key for key, value in row.items() if isinstance(value, str) and key != "id"]
    text = take_text(row, reading, strings[0] if len(strings) == 1 else None)
    if results is None and reading.options.unreviewed == "negative":
        results = []
    return build_example(text, None if results is None else list(_mentions(results, reading)), reading)


def _objects(row: Row, key: str, lenient: bool = False) -> list[Row]:
    if lenient and not isinstance(row.get(key), list):
        return []
    items = take_list(row, key)
    if not all(isinstance(item, dict) for item in items):
        raise Malformed(f"the field {key!r} holds {shown(items)}. Export the project as JSON.")
    return items


def _results(task: Row, reading: Reading) -> list[Row] | None:
    """The regions of the annotation that counts, or None if the task has none."""
    annotations = _objects(task, "annotations") or _objects(task, "completions")
    done = [item for item in annotations if not item.get("was_cancelled") and not item.get("skipped")]
    if len(done) > 1:
        reading.note("took the ground truth, or else the latest, of a task's several annotations")
    if not done and task.get("predictions"):
        if reading.options.predictions:
            done = _objects(task, "predictions")
        else:
            reading.note(f"ignored predictions, which are labels only with {flag('predictions')}")
    if not done:
        return None
    chosen = max(
        reversed(done), key=lambda item: (bool(item.get("ground_truth")), str(item.get("updated_at", "")))
    )
    return _objects(dict(chosen), "result")


def _mentions(results: list[Row], reading: Reading) -> Iterator[Mention]:
    for result in results:
        value: Any = result.get("value")
        # Relations, choices and comments stand in the same list.
        if not isinstance(value, dict) or not {"start", "labels"} & value.keys():
            continue
        labels = take_list(dict(value), "labels")
        if not labels and result.get("type", "labels") == "labels":
            reading.note("left out regions without a label")
        score = result.get("score", value.get("score"))
        yield from (
            Mention(value.get("start"), value.get("end"), name, value.get("text"), score) for name in labels
        )
