"""ner-da's side of the benchmark: training through `ner-da fit`, and tagging through `Tagger`."""

import json
import tempfile
from pathlib import Path

from pytorch_lightning import Callback

from job import Job
from ner_da import Tagger
from ner_da.cli import main


class Clock(Callback):
    job: Job

    def on_train_batch_end(self, trainer, stage, outputs, step, index) -> None:
        self.job.tick(sum(int((batch.word_streams >= 0).sum()) for batch, _ in step))


def _fit(job: Job, stage: str, data: dict) -> None:
    Clock.job = job
    settings = {"steps": job.steps, "batch_size": round(job.batch_size * job.segments_per_text)}
    settings["cuda_graphs"] = True
    config = {
        "encoder": job.path("model"),
        "data": data,
        "stages": {"timed": {"class_path": f"ner_da.{stage}", **settings}},
        "trainer": {
            "accelerator": job.device,
            "precision": job.precision,
            "callbacks": [{"class_path": "ours.Clock"}],
        },
    }
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "timed.yaml").write_text(json.dumps(config))
        if main(["fit", "--config", f"{scratch}/timed.yaml", "--output_dir", f"{scratch}/run"]):
            raise RuntimeError("ner-da fit failed")


def _both_domains(job: Job) -> dict:
    file = job.path("train.conll")
    return {"source": file, "target": file, "budget": 200, "allow_overlap": True}


def train(job: Job) -> None:
    _fit(job, "FineTuner", {"source": job.path("train.conll")})


def adapt(job: Job) -> None:
    _fit(job, "MMDAdapter", _both_domains(job))


def distill(job: Job) -> None:
    _fit(job, "ProgressiveDistiller", _both_domains(job))


def _predict(job: Job, tagger: Tagger) -> None:
    def tag(texts: list[str]) -> None:
        tagger.tokenizer._cache.clear()  # The timed pass must not gain from the warm one's words.
        tagger.predict(texts)

    job.time_tagging(tag)


def predict(job: Job) -> None:
    _predict(job, Tagger.load(job.path("model"), job.device, job.precision))


def predict_int8(job: Job) -> None:
    _predict(job, Tagger.load(job.path("int8")))


def predict_command(job: Job) -> None:
    """`ner-da predict` from file to file. It has no warm pass, so its rate includes loading the model."""
    files = ["--input", job.path("texts.txt"), "--output", job.path("tagged.jsonl"), "--overwrite"]
    job.tick(0)
    if main(
        [
            "predict",
            "--model",
            job.path("model"),
            "--device",
            job.device,
            "--precision",
            job.precision,
            *files,
        ]
    ):
        raise RuntimeError("ner-da predict failed")
    job.tick(len(job.texts()))
