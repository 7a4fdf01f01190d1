"""What people run today: transformers with torchcrf on padded batches, its Trainer, and its pipeline."""

import copy
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torchcrf
import transformers
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForTokenClassification, AutoTokenizer

from job import DTYPES, Job

PIPELINE_BATCH_SIZES = {"cpu": (1, 4, 16), "cuda": (16, 64, 256)}


def _encoded(job: Job) -> tuple[list[dict], list[str]]:
    """Tokenised once beforehand, as a careful script would."""
    data, tokenizer = job.data(), AutoTokenizer.from_pretrained(job.path("model"))
    encoded = tokenizer(
        [row["words"] for row in data["rows"]], is_split_into_words=True, truncation=True, max_length=512
    )
    rows = []
    for number, row in enumerate(data["rows"]):
        firsts = {
            word: piece
            for piece, word in reversed(list(enumerate(encoded.word_ids(number))))
            if word is not None
        }
        words = sorted(firsts)
        if words:
            rows.append(
                {
                    "ids": encoded["input_ids"][number],
                    "firsts": [firsts[w] for w in words],
                    "tags": [row["tags"][w] for w in words],
                }
            )
    return rows, data["tags"]


class PaddedTagger(nn.Module):
    def __init__(self, job: Job, tags: int) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(job.path("model"))
        width = self.encoder.config.hidden_size
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(width, tags))
        self.crf, self.projection = torchcrf.CRF(tags, batch_first=True), nn.Linear(width, 128)

    def forward(self, rows: list[dict]) -> dict[str, Tensor]:
        ids, firsts, tags = (
            nn.utils.rnn.pad_sequence([torch.tensor(row[key]) for row in rows], True, -1).to(
                self.encoder.device
            )
            for key in ("ids", "firsts", "tags")
        )
        hidden = self.encoder(input_ids=ids.clamp_min(0), attention_mask=ids >= 0).last_hidden_state
        words = hidden.gather(1, firsts.clamp_min(0)[..., None].expand(-1, -1, hidden.shape[-1]))
        return {
            "sentences": hidden[:, 0].float(),
            "words": words,
            "emissions": self.head(words).float(),
            "tags": tags.clamp_min(0),
            "mask": tags >= 0,
        }

    def crf_loss(self, out: dict[str, Tensor]) -> Tensor:
        return -self.crf(out["emissions"], out["tags"], out["mask"], reduction="mean")


def _loop(
    job: Job, loss_of: Callable[[PaddedTagger, Callable[[int], list[dict]]], tuple[Tensor, list[dict]]]
) -> None:
    rows, tags = _encoded(job)
    model, rng = PaddedTagger(job, len(tags)).to(job.device).train(), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    scaler = torch.amp.GradScaler(job.device, enabled=job.precision == "16-mixed")
    for _ in range(job.steps):
        with job.autocast():
            loss, used = loss_of(model, lambda count: rng.sample(rows, count))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        job.tick(sum(len(row["tags"]) for row in used))
    with tempfile.TemporaryDirectory() as folder:
        model.encoder.save_pretrained(folder)


def usual_stack(job: Job) -> None:
    def loss_of(model, draw):
        rows = draw(job.batch_size)
        return model.crf_loss(model(rows)), rows

    _loop(job, loss_of)


def _aligning(job: Job, with_teacher: bool) -> None:
    """ner-da's own loss functions, and its marginals, on padded batches with a pass a stream."""
    from ner_da.nn import losses
    from ner_da.nn.crf import CRF

    kept = {}

    def marginals(out):
        return kept["crf"].marginals(out["emissions"][out["mask"]], (out["mask"].cumsum(1) == 1)[out["mask"]])

    def loss_of(model, draw):
        streams = [draw(job.batch_size // share) for share in (2, 4, 4)]
        streams.append(streams[0] if with_teacher else [row for stream in streams for row in stream])
        anchor, labeled, unlabeled, distorted = map(model, streams)
        target = torch.cat([labeled["sentences"], unlabeled["sentences"]])
        words, tags = (
            torch.cat([out[key][out["mask"]] for out in (anchor, labeled)]) for key in ("words", "tags")
        )
        is_anchor = torch.arange(len(tags), device=tags.device) < anchor["mask"].sum()
        originals = anchor["sentences"] if with_teacher else torch.cat([anchor["sentences"], target])
        loss = (
            model.crf_loss(anchor)
            + model.crf_loss(labeled)
            + losses.sentence_mmd(anchor["sentences"], target)
        )
        loss += losses.word_mmd(words.float(), tags, is_anchor, ~is_anchor, model.crf.num_tags // 2, 0.25)
        loss += losses.contrastive(
            model.projection(originals), model.projection(distorted["sentences"]), 0.05
        )
        if with_teacher:
            if not kept:
                kept.update(
                    teacher=copy.deepcopy(model).eval(), crf=CRF(model.crf.num_tags // 2).to(job.device)
                )
            with torch.no_grad():
                taught = marginals(kept["teacher"](streams[0]))
            loss += losses.soft_cross_entropy(taught, marginals(anchor)).mean()
        return loss, [row for stream in streams for row in stream]

    _loop(job, loss_of)


def padded_adapter(job: Job) -> None:
    _aligning(job, with_teacher=False)


def padded_distiller(job: Job) -> None:
    _aligning(job, with_teacher=True)


def trainer(job: Job) -> None:
    """A softmax head and batches grouped by length."""
    rows, _ = _encoded(job)
    dataset = []
    # Batches come sorted by length, so the timed steps must be exactly one pass over the data.
    timed = job.steps - job.warm_steps
    for row in random.Random(0).choices(rows, k=timed * job.batch_size):
        labels = dict(zip(row["firsts"], row["tags"], strict=True))
        dataset.append(
            {"input_ids": row["ids"], "labels": [labels.get(n, -100) for n in range(len(row["ids"]))]}
        )
    words = sum(label >= 0 for row in dataset for label in row["labels"]) / timed

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            job.tick(words)

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=job.batch_size,
            max_steps=job.steps,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            use_cpu=job.device == "cpu",
            bf16=job.precision == "bf16-mixed",
            fp16=job.precision == "16-mixed",
            save_strategy="no",
            report_to="none",
        )
        model = AutoModelForTokenClassification.from_pretrained(job.path("model"))
        collator = transformers.DataCollatorForTokenClassification(
            AutoTokenizer.from_pretrained(job.path("model"))
        )
        transformers.Trainer(model, arguments, collator, dataset, callbacks=[Clock]).train()
        model.save_pretrained(folder)


def _pipeline(job: Job, precision: str) -> transformers.Pipeline:
    return transformers.pipeline(
        "ner", job.path("model"), device=job.device, dtype=DTYPES[precision], aggregation_strategy="first"
    )


def pipeline_search(job: Job) -> None:
    """Finds the best of several batch sizes, in fp32 and in the job's precision, for `pipeline`."""
    texts, seconds = job.texts(), {}
    sample = texts[: max(len(texts) // 10, 16)][:512]
    job.tick(0)
    for precision in dict.fromkeys([job.precision, "32-true"]):
        tag = _pipeline(job, precision)
        for batch_size in PIPELINE_BATCH_SIZES[job.device]:
            tag(sample[: 2 * batch_size], batch_size=batch_size)
            begun = job.now()
            tag(sample, batch_size=batch_size)
            seconds[precision, batch_size] = job.now() - begun
    job.tick(0)
    Path(job.path("pipeline.json")).write_text(json.dumps(min(seconds, key=seconds.get)))


def pipeline(job: Job) -> None:
    precision, batch_size = json.loads(Path(job.path("pipeline.json")).read_text())
    job.notes = {"setting": f"{precision.partition('-')[0]}, batches of {batch_size}"}
    tag = _pipeline(job, precision)
    job.time_tagging(lambda texts: tag(texts, batch_size=batch_size))
