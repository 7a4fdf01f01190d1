"""The benchmark's texts and models, written to a folder that every contender reads."""

import json
from itertools import cycle, islice
from pathlib import Path

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from ner_da import Example, Tagger
from ner_da.data.corpora import load_corpus
from ner_da.data.example import types_of
from ner_da.data.writers import write
from ner_da.datamodules.segments import training_segments

KINDS = {
    "short": "CoNLL-2003 sentences, 9 tags",
    "chinese": "MSRA sentences, 7 tags",
    "long": "documents of 15 CoNLL-2003 sentences, 9 tags",
    "tags35": "CrossNER science sentences, 35 tags",
}
_ENTITY_SHARE = 0.15


def examples_of(kind: str) -> list[Example]:
    if kind == "chinese":
        return [example for example in load_corpus("msra", "test") if len(example.starts) < 500]
    if kind == "tags35":
        return [e for split in ("train", "val", "test") for e in load_corpus("crossner-science", split)]
    sentences = load_corpus("conll2003", "train")
    if kind == "short":
        return [sentences[index] for index in torch.randperm(len(sentences), generator=torch.manual_seed(0))]
    documents = []
    for start in range(0, len(sentences), 15):
        words, spans = [], []
        for sentence in sentences[start : start + 15]:
            spans += [(len(words) + first, len(words) + last, t) for first, last, t in sentence.word_spans()]
            words += sentence.words
        documents.append(Example.from_words(words, spans))
    return [document for document in documents if len(document.starts) < 300]


def prepare(kind: str, encoder: str, folder: Path) -> dict:
    """Writes the data, and the encoder with a head that tags a realistic share of words. Returns facts."""
    examples = examples_of(kind)
    tags = ["O", *(f"{prefix}-{name}" for name in types_of(examples) for prefix in "BI")]
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label=dict(enumerate(tags)))
    with torch.no_grad():
        sample = tokenizer([e.text[:200] for e in examples[:16]], padding=True, return_tensors="pt")
        logits = model(**sample).logits[sample["attention_mask"].bool()]
        model.classifier.bias[0] += (logits[:, 1:].amax(1) - logits[:, 0]).quantile(1 - _ENTITY_SHARE)
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    rows = []
    for example in examples:
        row = [0] * len(example.starts)
        for first, last, label in example.word_spans():
            row[first:last] = [tags.index(f"B-{label}")] + [tags.index(f"I-{label}")] * (last - first - 1)
        rows.append({"words": example.words, "tags": row, "text": example.text})
    (folder / "rows.json").write_text(json.dumps({"tags": tags, "rows": rows}))
    with (folder / "train.conll").open("w", encoding="utf-8") as file:
        write(examples, file, "columns")
    tagger = Tagger.load(folder / "model", "cpu")
    words = [word for example in examples for word in example.words]
    matrices = [p for name, p in model.named_parameters() if p.ndim == 2 and "embeddings" not in name]
    return {
        "words_per_text": len(words) / len(examples),
        "segments_per_text": len(training_segments(examples, tagger.tokenizer, tagger.max_pieces))
        / len(examples),
        "flops_per_word": 2
        * sum(p.numel() for p in matrices)
        * (len(tagger.tokenizer.encode(words)[0]) + 2 * len(examples))
        / len(words),
    }


def write_texts(folder: Path, count: int) -> None:
    rows = json.loads((folder / "rows.json").read_text())["rows"]
    (folder / "texts.txt").write_text(
        "".join(row["text"] + "\n" for row in islice(cycle(rows), count)), "utf-8"
    )
