"""Flair, set up as its tutorial fine-tunes a transformer: a linear head, no CRF and no RNN."""

import random

import flair
import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import TransformerWordEmbeddings
from flair.models import SequenceTagger

from job import Job


def _tagger(job: Job, tags: list[str]) -> SequenceTagger:
    flair.device = torch.device(job.device)
    dictionary = Dictionary(add_unk=False)
    for tag in tags:
        dictionary.add_item(tag)
    embeddings = TransformerWordEmbeddings(job.path("model"), layers="-1", fine_tune=True, use_context=False)
    return SequenceTagger(
        embeddings, dictionary, "ner", use_crf=False, use_rnn=False, reproject_embeddings=False
    )


def train(job: Job) -> None:
    """Its model in a bare loop with a fused optimiser, which is no slower than its ModelTrainer."""
    data, rng = job.data(), random.Random(0)
    tagger = _tagger(job, data["tags"]).train()
    tagger.predict_spans = False
    optimizer = torch.optim.AdamW(tagger.parameters(), lr=5e-5, fused=True)
    batches = [rng.sample(data["rows"], job.batch_size) for _ in range(job.steps)]
    sentences = [[Sentence(row["words"]) for row in batch] for batch in batches]
    for rows, batch in zip(batches, sentences, strict=True):
        for row, sentence in zip(rows, batch, strict=True):
            for token, tag in zip(sentence, row["tags"], strict=False):
                token.add_label("ner", data["tags"][tag])
    for batch in sentences:
        with job.autocast():
            loss, words = tagger.forward_loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(tagger.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()
        for sentence in batch:
            sentence.clear_embeddings()
        job.tick(words)


def predict(job: Job) -> None:
    tagger = _tagger(job, job.data()["tags"]).eval()
    with job.autocast():
        job.time_tagging(lambda texts: tagger.predict(list(map(Sentence, texts)), mini_batch_size=32))
