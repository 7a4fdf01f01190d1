import json

import numpy as np
import pytest
import torch

import tiny
from ner_da import NerDaError, Tagger
from ner_da.data.readers import read
from ner_da.inference.strategies import STRATEGIES
from ner_da.inference.suggestion import _representatives, suggest

POOL = tiny.sentences("chat", 120, seed=3)


def texts(examples):
    return [example.text for example in examples]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_suggestions_are_distinct_seeded_predictions(tagger, strategy):
    chosen = suggest(tagger, POOL * 2, 15, strategy=strategy, seed=1)
    assert len(set(texts(chosen)) & set(texts(POOL))) == 15
    assert chosen == tagger.predict(chosen) == suggest(tagger, POOL * 2, 15, strategy=strategy, seed=1)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_repeated_and_excluded_texts_are_skipped(tagger, strategy, caplog):
    reserved = "talks with Omar Diaz ended on monday"
    pool = ["lol Ada", "LOL  Ａda", "", "wow Oslo", reserved.upper(), f"omg {reserved} .", "so good"]
    chosen = suggest(tagger, pool, 5, exclude=["Wow oslo", reserved], strategy=strategy)
    assert sorted(texts(chosen)) == ["lol Ada", "so good"] and "Only 2 texts" in caplog.text
    assert suggest(tagger, ["lol"], 1, exclude=["lol"], strategy=strategy) == []


@pytest.mark.parametrize("hidden", [(), ("ORG", "PER")])
def test_uncertain_ranks_by_the_entropy_of_the_reported_tags(tagger, monkeypatch, hidden):
    monkeypatch.setattr(tagger, "hidden_types", frozenset(hidden))
    tables = tagger.marginals(POOL)
    if hidden:  # The tags are O, then LOC's two, then the others'.
        tables = [np.column_stack([p[:, 0] + p[:, 3:].sum(1), p[:, 1:3]]) for p in tables]
    doubts = [-(p * np.log(p + 1e-30)).sum() / len(p) ** 0.5 for p in tables]
    expected = [POOL[place] for place in np.argsort(doubts)[::-1][:8]]
    assert texts(suggest(tagger, POOL, 8, strategy="uncertain")) == texts(expected)


def test_each_cluster_gets_one_representative():
    clusters = torch.tensor([0] * 50 + [1] * 5 + [2] * 2)
    noise = 0.01 * torch.randn(57, 3, generator=torch.Generator().manual_seed(0))
    vectors = torch.nn.functional.normalize(torch.eye(3)[clusters] + noise)
    assert clusters[_representatives(vectors, torch.ones(57), 3, seed=0)].tolist() == [0, 1, 2]
    assert len(_representatives(torch.zeros(5, 3), torch.ones(5), 4, seed=0)) == 4


def test_a_bare_encoder_suggests_without_entities(encoder):
    bare = Tagger.load(encoder)
    assert [e.is_labeled for e in suggest(bare, POOL, 3, strategy="diverse")] == [False] * 3
    with pytest.raises(NerDaError, match="diverse"):
        suggest(bare, POOL, 3, strategy="uncertain")


def test_the_command_samples_a_large_pool_and_keeps_its_fields(trained, files, tmp_path, run, refusal):
    labeled = texts(read(files["val"]))
    pool = [{"id": n, "text": text, "channel": "a"} for n, text in enumerate(labeled + texts(POOL))]
    (tmp_path / "pool.jsonl").write_text("\n".join(map(json.dumps, pool)))
    args = ["suggest", "--model", trained, "--input", tmp_path / "pool.jsonl", "--labeled", files["val"]]
    captured = run(*args, "--count", 30, "--max_pool", 60, "--to", "doccano")
    rows = list(map(json.loads, captured.out.splitlines()))
    assert "60 of the 145" in captured.err and len(rows) == 30 and any(row["label"] for row in rows)
    assert all(row.items() >= pool[row["id"]].items() and row["text"] not in labeled for row in rows)
    assert "--count is 0" in refusal(*args, "--count", 0)
