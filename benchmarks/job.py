"""One measurement. This file and flair_peer.py run without ner-da installed."""

import importlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


@dataclass
class Job:
    """`contender` is `module.function`; it calls `tick` after each step or each pass over the texts."""

    contender: str
    folder: str
    device: str
    precision: str
    batch_size: int
    segments_per_text: float
    steps: int
    warm_steps: int
    ticks: int = 0
    words: float = 0
    marks: list[float] = field(default_factory=list)
    notes: dict = field(default_factory=dict)

    def path(self, name: str) -> str:
        return str(Path(self.folder, name))

    def data(self) -> dict:
        return json.loads(Path(self.folder, "rows.json").read_text())

    def texts(self) -> list[str]:
        return Path(self.folder, "texts.txt").read_text("utf-8").split("\n")[:-1]

    def autocast(self) -> torch.autocast:
        is_mixed = self.precision != "32-true"
        return torch.autocast(self.device, DTYPES[self.precision] if is_mixed else None, is_mixed)

    def now(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def tick(self, words: float) -> None:
        self.ticks += 1
        self.words += words * (self.warm_steps < self.ticks <= self.steps)
        if self.ticks in (self.warm_steps, self.steps):
            self.marks.append(self.now())

    def time_tagging(self, tag: Callable[[list[str]], object]) -> None:
        """The warm pass sees a tenth of the texts."""
        texts = self.texts()
        for part in (texts[: len(texts) // 10 + 1], texts):
            tag(part)
            self.tick(len(part))

    def run(self) -> None:
        module, function = self.contender.split(".")
        getattr(importlib.import_module(module), function)(self)
        # Linux's own figure: getrusage would give the parent's peak, if that was higher.
        on_host = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        result = {
            "words_per_second": self.words / (self.marks[1] - self.marks[0]),
            "peak_bytes": torch.cuda.max_memory_allocated() if self.device == "cuda" else on_host,
        }
        Path(self.folder, "result.json").write_text(json.dumps({**result, **self.notes}))


if __name__ == "__main__":
    Job(**json.loads(sys.argv[1])).run()
