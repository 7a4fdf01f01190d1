"""The `ner-da` command: a dispatcher that imports only the command that was asked for."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ner_da.errors import NerDaError, choices, log

COMMANDS = {
    "fit": "Train a tagger for a target domain",
    "test": "Score a tagger on a labelled file or corpus",
    "predict": "Tag text",
    "check": "Count what data files hold and list their problems",
    "convert": "Write a data file in another format",
    "suggest": "Choose the sentences to label next",
    "compare": "Run recipes over seeds and budgets, beside plain fine-tuning",
    "export": "Write a tagger as ONNX",
}


def usage() -> str:
    rows = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    return f"usage: ner-da COMMAND [OPTIONS]\n\n{rows}\n\n`ner-da COMMAND --help` lists a command's options."


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Each is a module of this package with a `main(args)`."""
    command, *args = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
        return 0
    if command == "--version":
        print(import_module("importlib.metadata").version("ner-da"))
        return 0
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if command not in COMMANDS:
            raise NerDaError(f"Unknown command {command!r}. {choices(command, COMMANDS)}")
        return import_module(f"ner_da.cli.{command}").main(args) or 0
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants; Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (NerDaError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
