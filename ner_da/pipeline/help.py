"""What `ner-da fit --help` says where the docstrings of the classes would mislead."""

import argparse
from collections.abc import Mapping
from typing import Any

from ner_da.pipeline.trainers import REFUSED

_TRAINER = {
    "devices": "How many devices to train on, or a list of their numbers.",
    "precision": "32, bf16-mixed or 16-mixed; by default the best that the hardware has.",
    "max_steps": "Each stage's length, in place of its `epochs`. A stage's own `steps` wins if shorter.",
    "max_epochs": "Each stage's length in passes over its main data, in place of its `epochs`.",
    "accumulate_grad_batches": "Split each step into this many passes, to save memory. Its sentences stay.",
    "gradient_clip_val": "Replaces each stage's `clip`.",
    "logger": "A Lightning logger or a list of them, in place of the CSV file; false logs nothing.",
    "log_every_n_steps": "How often the loss is checked, logged and added to the report's curves.",
    "enable_checkpointing": "Add Lightning's ModelCheckpoint. --resume does not need it.",
    "default_root_dir": "Where loggers and callbacks write unless told otherwise; by default the run folder.",
    **{name: f"Does not apply to stages. {instead}" for name, instead in REFUSED.items()},
}
_DESCRIBED = {
    "config": "A preset or a YAML file. Several are merged in order, and options win over them all.",
    "print_config": "Print every setting as a config that can be run, and exit.",
    "seed_everything": "The seed of every random choice. --seed is the same.",
    **{f"trainer.{name}": text for name, text in _TRAINER.items()},
}


def print_help(parser: argparse.ArgumentParser, settings: Mapping[str, Any]) -> None:
    """`settings` are the recipe's, by option name: they are the defaults that the user really gets."""
    for action in parser._actions:
        action.help = _DESCRIBED.get(action.dest, action.help)
        action.default = settings.get(action.dest, action.default)
        if action.dest.rpartition(".")[0] == "stages":
            action.metavar, action.help = "CLASS", "Replace this stage with another class; null removes it."
    parser.print_help()
