"""EDA (Wei and Zou, 2019): small random edits that leave a sentence's topic alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ner_da.data.example import UNLABELED, Example


def read_synonyms(path: str) -> dict[str, list[str]]:
    """A UTF-8 file with one group of synonyms a line, split by spaces, tabs or commas."""
    lines = Path(path).read_text(encoding="utf-8-sig").lower().replace(",", " ").splitlines()
    groups = [line.split() for line in lines]
    return {word: [other for other in group if other != word] for group in groups for word in group}


def distort(
    example: Example, rng: np.random.Generator, share: float, synonyms: Mapping[str, Sequence[str]]
) -> Example:
    """The text, without labels, after one kind of edit to about `share` of its words.

    The edits are swapping and deleting and, where a word has synonyms, replacing and inserting.
    """
    words = example.words
    replaceable = [word for word in words if synonyms.get(word.lower())] if synonyms else []
    edit = rng.integers(4 if replaceable else 2)
    for first, second, third in rng.random((max(1, round(share * len(words))), 3)).tolist():
        here = int(first * len(words))
        if edit == 0:
            there = int(second * len(words))
            words[here], words[there] = words[there], words[here]
        elif edit == 1:
            if len(words) > 1:
                del words[here]
        else:
            word = replaceable[int(second * len(replaceable))]
            options = synonyms[word.lower()]
            synonym = options[int(third * len(options))]
            if edit == 2:
                words.insert(here, synonym)
            elif word in words:
                words[words.index(word)] = synonym
    return Example.from_words(words, annotated=UNLABELED)
