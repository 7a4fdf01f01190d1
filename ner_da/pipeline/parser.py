"""The LightningCLI that turns presets, files and options into a Pipeline."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from ner_da.datamodules.cross_domain import CrossDomainDataModule
from ner_da.errors import NerDaError, choices
from ner_da.pipeline.pipeline import Pipeline
from ner_da.pipeline.recipes import Config, preset_names
from ner_da.stages.base import Stage

_NOT_PIPELINE_OPTIONS = {"stages", "seed", "trainer", "data", "config"}


class FitCLI(LightningCLI):
    """Parses `args` over a merged config, and builds `pipeline`.

    jsonargparse would drop the stages that a second config omits, so configs are merged beforehand and each
    stage gets options of its own.
    """

    def __init__(self, recipe: Config, args: Sequence[str] = ()) -> None:
        self.recipe, self.args = recipe, list(args)
        options = {"prog": "ner-da fit", "usage": "ner-da fit [--config PRESET_OR_FILE] [OPTIONS]"}
        super().__init__(
            seed_everything_default=0,
            parser_kwargs={
                **options,
                "description": "Train a tagger for a target domain.",
                "exit_on_error": False,
            },
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_class_arguments(Pipeline, None, skip=set(_NOT_PIPELINE_OPTIONS), instantiate=False)
        parser.add_class_arguments(CrossDomainDataModule, "data")
        for name in self.recipe["stages"]:
            if not name.replace("-", "_").isidentifier() or "-" in name:
                raise NerDaError(f"The stage name {name!r} must be letters, digits and underscores.")
            parser.add_subclass_arguments(Stage, f"stages.{name}", skip={"tagger"})
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({"trainer.devices": 1, "trainer.log_every_n_steps": 10})
        parser.epilog = (
            f"Presets: {', '.join(preset_names())}. Set a stage's option with --stages.NAME.OPTION; "
            "--stages.NAME.help CLASS describes them, and --print_config shows their values."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        for arg in self.args:
            if (
                arg.startswith("--stages.")
                and (name := arg.split(".")[1].split("=")[0]) not in self.recipe["stages"]
            ):
                raise NerDaError(
                    f"{arg}: the recipe has no stage {name!r}. {choices(name, self.recipe['stages'])}"
                )
        try:
            self.config = parser.parse_args(["--config", json.dumps(self.recipe, default=str), *self.args])
        except argparse.ArgumentError as error:
            raise NerDaError(f"{error}\n`ner-da fit --help` lists the options.") from None

    def instantiate_classes(self) -> None:
        built = self.parser.instantiate_classes(self.config)
        settings = {key: value for key, value in built.as_dict().items() if key not in _NOT_PIPELINE_OPTIONS}
        config = yaml.safe_load(self.parser.dump(self.config, skip_none=False))
        config["stages"] = {name: config["stages"][name] for name in self.recipe["stages"]}
        defaults = self.parser.get_defaults().trainer
        trainer = {
            key: built.trainer[key] for key in vars(defaults) if self.config.trainer[key] != defaults[key]
        }
        config["trainer"] = {key: config["trainer"][key] for key in trainer}
        stages = {name: built.stages[name] for name in self.recipe["stages"]}
        seed = settings.pop("seed_everything")
        self.pipeline = Pipeline(
            stages, seed=int(seed), trainer=trainer, data=built.data, config=config, **settings
        )


def split_configs(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """The configs that the arguments name, and the other arguments.

    `--resume` without a config takes the one in the run folder. Switches need no value.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--output_dir")
    switches = ("resume", "wandb", "keep_types", "log_predictions")
    for switch in switches:
        parser.add_argument(f"--{switch}", nargs="?", const="true")
    try:
        known, rest = parser.parse_known_args(args)
    except argparse.ArgumentError as error:
        raise NerDaError(str(error)) from None
    rest += [f"--{name}={value}" for name in ("output_dir", *switches) if (value := getattr(known, name))]
    saved = Path(known.output_dir or "", "config.yaml")
    if known.resume == "true" and known.output_dir and not known.config and saved.is_file():
        return [str(saved)], rest
    return known.config, rest
