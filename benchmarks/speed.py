"""Times ner-da and its peers side by side, with the same encoder, data, precision and sentences a step.

    python benchmarks/speed.py [--tasks train predict] [--inputs short chinese] [--flair PYTHON]

Every measurement is a process of its own, on Linux. The table is Markdown, on standard output.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import torch

import inputs
from job import DTYPES, Job
from ner_da.cli import main as ner_da
from ner_da.nn.precision import best_precision, default_device

# The first contender of a task is ner-da.
TASKS = {
    "train": ["ours.train", "peers.usual_stack", "peers.trainer", "flair_peer.train"],
    "adapt": ["ours.adapt", "peers.padded_adapter"],
    "distill": ["ours.distill", "peers.padded_distiller"],
    "predict": [
        "ours.predict",
        "ours.predict_command",
        "ours.predict_int8",
        "peers.pipeline",
        "flair_peer.predict",
    ],
}
# Steps in all, warm-up steps, and words to tag.
SIZES = {
    "cpu": {"small": (8, 2, 1_000), "large": (23, 3, 10_000)},
    "cuda": {"small": (40, 10, 3_000), "large": (130, 30, 100_000)},
}


def matrix_rate(device: str, precision: str) -> float:
    """The hardware's best rate on one large product, in operations a second."""
    side = 8192 if device == "cuda" else 2048
    matrix, seconds = torch.randn(side, side, device=device, dtype=DTYPES[precision]), []
    for _ in range(8):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def measure(job: Job, options: argparse.Namespace) -> dict:
    started, result = time.perf_counter(), Path(job.path("result.json"))
    result.unlink(missing_ok=True)
    is_flair = job.contender.startswith("flair")
    if options.preload and not is_flair:
        context = multiprocessing.get_context("forkserver")
        process = context.Process(target=job.run)
        process.start()
        process.join()
    else:
        command = [options.flair if is_flair else sys.executable, str(Path(__file__).with_name("job.py"))]
        subprocess.run([*command, json.dumps(asdict(job))], stdout=sys.stderr, check=True)
    found = json.loads(result.read_text())
    return {**found, "seconds": time.perf_counter() - started}


def run_task(task: str, kind: str, size: str, folder: Path, facts: dict, options: argparse.Namespace) -> None:
    steps, warm_steps, words = SIZES[options.device][size]
    batch_size = 8 if kind == "long" else options.batch_size
    per_tick, passes = 1.0, 3
    if task == "predict":
        inputs.write_texts(folder, max(round(words / facts["words_per_text"]), 1))
        steps, warm_steps, per_tick, passes = 2, 1, facts["words_per_text"], 1
    ours = None
    for contender in TASKS[task]:
        if (contender.startswith("flair") and not options.flair) or contender in options.skip:
            continue
        if contender.endswith("int8"):
            if options.device != "cpu":
                continue
            if not (folder / "int8").exists():
                ner_da(
                    ["export", "--model", str(folder / "model"), "--output", str(folder / "int8"), "--int8"]
                )
        sizes = (batch_size, facts["segments_per_text"], steps, warm_steps)
        settings = (str(folder), options.device, options.precision, *sizes)
        if contender == "peers.pipeline":
            measure(Job("peers.pipeline_search", *settings), options)
        result = measure(Job(contender, *settings), options)
        rate = result["words_per_second"] * per_tick
        ours = ours or rate
        cells = (
            f"{task}, {kind}, {size}",
            contender + (f" ({result['setting']})" if "setting" in result else ""),
            f"{rate / facts['words_per_text']:,.1f}",
            f"{ours / rate:.2f}x",
            f"{result['seconds']:.1f}",
            f"{result['peak_bytes'] / 2**30:.2f}",
            f"{passes * rate * facts['flops_per_word'] / options.matrix_rate:.0%}",
        )
        print(f"| {' | '.join(cells)} |", file=options.table, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument(
        "--inputs", nargs="+", choices=inputs.KINDS, default=list(inputs.KINDS), help=str(inputs.KINDS)
    )
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    parser.add_argument("--chinese-encoder", default="google-bert/bert-base-chinese")
    parser.add_argument("--device", choices=SIZES, default=default_device().type)
    parser.add_argument("--precision", choices=DTYPES, help="Default: the best for the device.")
    parser.add_argument("--batch-size", type=int, default=32, help="Sentences a step; documents take 8.")
    parser.add_argument("--flair", metavar="PYTHON", help="The Python of an environment that has Flair.")
    parser.add_argument("--skip", nargs="+", default=[], metavar="CONTENDER")
    parser.add_argument(
        "--preload",
        action="store_true",
        help="Import the libraries once: quicker, but the whole-command time then leaves imports out.",
    )
    options = parser.parse_args()
    # Contenders print too: keep standard output for the table.
    options.table = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Otherwise an import could break CUDA in the forks.
    multiprocessing.set_forkserver_preload(
        ["ours", "peers", "ner_da.cli.fit", "transformers.trainer", "transformers.pipelines"]
    )
    options.precision = options.precision or best_precision(torch.device(options.device))
    options.matrix_rate = matrix_rate(options.device, options.precision)
    hardware = (
        torch.cuda.get_device_name() if options.device == "cuda" else f"{torch.get_num_threads()} CPU threads"
    )
    print(f"{hardware}, {options.precision}, {options.matrix_rate / 1e12:.2f} TFLOP/s\n", file=options.table)
    print(
        "| task | contender | texts/s, warm | ner-da's lead | whole command, s | peak GiB | of matrix rate |",
        file=options.table,
    )
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |", file=options.table, flush=True)
    for kind in options.inputs:
        with tempfile.TemporaryDirectory() as scratch:
            facts = inputs.prepare(
                kind, options.chinese_encoder if kind == "chinese" else options.encoder, Path(scratch)
            )
            for task in options.tasks:
                for size in options.sizes:
                    run_task(task, kind, size, Path(scratch), facts, options)


if __name__ == "__main__":
    main()
