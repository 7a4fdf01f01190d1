"""The command line of `fit`, as far as it must be read before there is a parser for it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ner_da.data.types import parse_names, parse_type_map
from ner_da.errors import NerDaError
from ner_da.pipeline.recipes import Config

Option = tuple[str, list[str]]
"""A name, such as `data.budget`, with the values that follow it."""

DATA_NAMES = ("source", "target", "unlabeled", "val", "test")

_ALIASES = {"c": "config", "h": "help", "seed": "seed_everything"}


def read_options(args: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    for arg in args:
        if arg.startswith("--") or arg in ("-c", "-h"):
            name, equals, value = arg.lstrip("-").partition("=")
            name = name if name.startswith("data.type_map.") else name.replace("-", "_")
            options.append((_ALIASES.get(name, name), [value] if equals else []))
        elif options:
            options[-1][1].append(arg)
        else:
            raise NerDaError(f"{arg!r} follows no option. Write a preset or a config as --config {arg}.")
    return options


def one_value(name: str, values: list[str]) -> str:
    if len(values) > 1:
        raise NerDaError(f"--{name} takes one value, not {values}. Put quotes around a value with spaces.")
    if not values or not values[0]:
        raise NerDaError(f"--{name} needs a value.")
    return values[0]


def split_configs(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """The configs that the arguments name, and the other arguments.

    `--resume` without a config takes the one in the run folder.
    """
    options = read_options(args)
    configs = [value for name, values in options if name == "config" for value in values or [""]]
    rest = [arg for name, values in options if name != "config" for arg in (f"--{name}", *values)]
    given = dict(options)
    if not configs and given.get("output_dir") and given.get("resume") in ([], ["true"], ["True"]):
        saved = Path(given["output_dir"][0], "config.yaml").expanduser()
        if saved.is_file():
            return [str(saved)], rest
        if len(given) == 2:
            raise NerDaError(f"There is no run to resume: {saved} does not exist. Check --output_dir.")
    return [one_value("config", [config]) for config in configs], rest


def split_overrides(options: Sequence[Option]) -> tuple[list[Config], list[Option]]:
    """Options that choose a stage's class or name a file, as configs; and the others.

    The first decide which options exist. The second must stay text: a parser would take `2024` for a number,
    and `data.json` for a config.
    """
    configs: list[Config] = []
    others: list[Option] = []
    for name, values in options:
        match name.split("."):
            case ["encoder" | "output_dir"]:
                configs.append({name: _named(name, one_value(name, values))})
            case ["stages", stage] | ["stages", stage, "class_path"]:
                configs.append({"stages": {stage: _structured(name, one_value(name, values))}})
            case ["stages", stage, "init_args", *setting]:
                others.append((".".join(["stages", stage, *setting]), values))
            case ["data", key] if key in DATA_NAMES:
                named = [_named(name, one_value(name, [value])) for value in values or [""]]
                configs.append({"data": {key: named if len(named) > 1 else named[0]}})
            case ["data", "source+"]:
                raise NerDaError("--data.source+ cannot add a source. List them all: --data.source A B.")
            case ["data", key, *_, setting] if key in DATA_NAMES:
                value = _structured(name, one_value(name, values))
                module = {setting: value} if setting == "class_path" else {"init_args": {setting: value}}
                configs.append({"data": {key: module}})
            case ["data", "type_map"] if values and "=" in values[0]:
                configs.append({"data": {"type_map": parse_type_map(",".join(values), name)}})
            case ["data", "reading", "tag_names" | "types" as key] if values and values[0] != "null":
                configs.append({"data": {"reading": {key: parse_names(",".join(values))}}})
            case _:
                others.append((name, values))
    return configs, others


def _named(option: str, value: str) -> Any:
    """A name as it was typed, unless it spells a list, a mapping, null or a DataModule's class."""
    if value.endswith("DataModule") and not Path(value).exists():
        return {"class_path": value}
    is_structure = value == "null" or (value[0] in "[{" and value[-1] in "]}")
    return _structured(option, value) if is_structure else value


def _structured(option: str, value: str) -> Any:
    try:
        return yaml.safe_load(value)
    except yaml.YAMLError:
        raise NerDaError(f"--{option} is {value!r}, which is not valid YAML or JSON.") from None
