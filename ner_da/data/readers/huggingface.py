"""Rows as Hugging Face datasets have them: `tokens` with `ner_tags` or `tags`, as strings or integers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ner_da.data.example import UNLABELED, Example
from ner_da.data.readers.options import ReadOptions, flag
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.readers.row import TEXT_KEYS, Row, find_key, locate_words, take_list, well_formed
from ner_da.data.readers.spans import Mention, build_example

_TOKEN_KEYS = ("tokens", "words")
_TAG_KEYS = ("ner_tags", "ner", "tags", "labels", "label")


def _tag_key(row: Row, options: ReadOptions) -> str | None:
    return find_key(row, _TAG_KEYS if options.tag_column is None else [str(options.tag_column)])


def _is_flat(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], str | int)


def matches(row: Row) -> bool:
    tokens = row.get(find_key(row, _TOKEN_KEYS) or "")
    if not isinstance(tokens, list | tuple):
        return False
    return find_key(row, TEXT_KEYS) is None or any(_is_flat(row.get(key)) for key in _TAG_KEYS)


def with_class_labels(options: ReadOptions, features: Mapping[str, Any]) -> ReadOptions:
    """The options, with the tag names that a `datasets` ClassLabel gives."""
    feature = features.get(_tag_key(dict(features), options) or "")
    names = getattr(
        feature[0] if isinstance(feature, list) else getattr(feature, "feature", None), "names", None
    )
    return replace(options, tag_names=options.tag_names or names)


def parse(row: Row, reading: Reading) -> Example:
    options = reading.options
    named = [options.text_key] if isinstance(row.get(options.text_key or ""), list | tuple) else []
    token_key, tag_key = find_key(row, [*filter(None, named), *_TOKEN_KEYS]), _tag_key(row, options)
    if token_key is None:
        raise Malformed(f"the row has no tokens, only {shown(list(row))}. Name them with {flag('text_key')}.")
    tokens, values = take_list(row, token_key), row.pop(tag_key or "", None)
    if not all(isinstance(token, str) for token in tokens):
        raise Malformed(f"the tokens {shown(tokens)} are not all strings.")
    is_labeled = values is not None and reading.labeled is not False
    if is_labeled and (not isinstance(values, list | tuple) or len(values) != len(tokens)):
        raise Malformed(f"{len(tokens)} tokens need a list of as many tags, not {shown(values)}.")
    kept = [position for position, token in enumerate(tokens) if token]
    if len(kept) < len(tokens):
        reading.note("left out empty tokens and their tags", len(tokens) - len(kept))
    words = [well_formed(tokens[position]) for position in kept]
    spans = (
        reading.decoder.decode([reading.tag(values[i]) for i in kept], reading.number) if is_labeled else []
    )
    text = row.get("text")
    if isinstance(text, str) and (offsets := locate_words(text := well_formed(text), words)):
        del row["text"]
        mentions = [Mention(offsets[0][first], offsets[1][last - 1], label) for first, last, label in spans]
        return build_example(text, mentions if is_labeled else None, reading, "code-points", offsets)
    return Example.from_words(words, spans, annotated=None if is_labeled else UNLABELED)
