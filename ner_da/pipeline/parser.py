"""The LightningCLI that turns presets, files and options into a Pipeline."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from ner_da.data.readers import ReadOptions
from ner_da.datamodules.cross_domain import CrossDomainDataModule
from ner_da.datamodules.domains import DomainDataModule
from ner_da.errors import NerDaError
from ner_da.pipeline.arguments import DATA_NAMES, one_value, read_options, split_overrides
from ner_da.pipeline.classes import allow_imports, build_input, import_class
from ner_da.pipeline.help import print_help
from ner_da.pipeline.parser_errors import bad_value, first_cause, unknown_option
from ner_da.pipeline.pipeline import Pipeline
from ner_da.pipeline.recipes import Config, override, preset_names
from ner_da.pipeline.saved_config import as_yaml, config_of
from ner_da.stages.base import Stage

_GROUPS = {"stages", "trainer", "data"}
_EPILOG = (
    "Presets: {}. `--config PRESET --help` describes the stages of that preset. `--stages.NAME null` removes "
    "a stage, and `--stages.NAME CLASS` adds or replaces one."
)


class FitCLI(LightningCLI):
    """Parses `args` over a merged config, and builds `pipeline`.

    jsonargparse would drop the stages that a second config omits, so configs are merged beforehand and each
    stage gets options of its own.
    """

    def __init__(self, recipe: Config, args: Sequence[str] = ()) -> None:
        overrides, self.options = split_overrides(read_options(args))
        recipe = override(recipe, overrides)
        allow_imports(recipe.pop("import_paths", None) or [])
        self.stage_classes = {
            name: import_class(stage["class_path"], Stage, f"The stage {name!r}")
            for name, stage in recipe["stages"].items()
        }
        recipe["stages"] = {name: stage.get("init_args", {}) for name, stage in recipe["stages"].items()}
        self.own_data = _unwrap_data(recipe)
        # Names of files, and objects from Python, go round the parser.
        self.inputs = _taken(recipe, ("encoder", "output_dir"), "")
        self.data_inputs = _taken(recipe["data"], DATA_NAMES, "data.")
        self.recipe = recipe
        texts = {"prog": "ner-da fit", "usage": "ner-da fit [--config PRESET_OR_FILE] [OPTIONS]"}
        texts |= {"description": "Train a tagger for a target domain."}
        super().__init__(
            seed_everything_default=0,
            parser_kwargs={
                **texts,
                "epilog": _EPILOG.format(", ".join(preset_names())),
                "exit_on_error": False,
            },
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_class_arguments(Pipeline, None, skip={"seed", *_GROUPS}, instantiate=False)
        parser.add_class_arguments(CrossDomainDataModule, "data", instantiate=False)
        for name, kind in self.stage_classes.items():
            parser.add_class_arguments(
                kind, f"stages.{name}", skip={"tagger"}, fail_untyped=False, instantiate=False
            )
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({"trainer.devices": 1, "trainer.log_every_n_steps": 10})
        for action in parser._actions:
            if action.dest == "print_config":
                action.nargs = 0  # jsonargparse's flags for it do not apply.

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if "help" in dict(self.options):
            print_help(parser, _dotted({**self.recipe, **self.inputs}) | _dotted(self.data_inputs, "data."))
            parser.exit()
        actions = {flag.lstrip("-"): action for action in parser._actions for flag in action.option_strings}
        known = [name for name in actions if name == actions[name].dest and not name.endswith(".help")]
        for name in [*_dotted(self.recipe), *(name.rstrip("+") for name, _ in self.options)]:
            _require_known(name, known)
        args = ["--config", json.dumps(self.recipe, default=str, ensure_ascii=False)]
        for name, values in self.options:
            is_switch = not values and isinstance(getattr(actions.get(name), "default", None), bool)
            if name.endswith(".help"):
                args += [f"--{name}", *values]
            elif name != "print_config":
                args.append(f"--{name}={'true' if is_switch else one_value(name, values)}")
        try:
            self.config = parser.parse_args(args)
        except argparse.ArgumentError as error:
            raise bad_value(str(error)) from None

    def _set_seed(self) -> None:
        """For layers that a stage makes when it is built. The Pipeline seeds all the rest."""
        if isinstance(self.config.seed_everything, bool):
            raise NerDaError(
                f"--seed_everything is {self.config.seed_everything}, and must be a whole number."
            )
        torch.manual_seed(self.config.seed_everything % 2**32)

    def instantiate_classes(self) -> None:
        try:
            built = self.parser.instantiate(self.config)
        except Exception as error:  # A logger or a callback refuses its arguments in its own way.
            raise first_cause(error) from error
        settings = {key: value for key, value in built.as_dict().items() if key not in ("config", *_GROUPS)}
        settings["seed"] = settings.pop("seed_everything")
        defaults = self.parser.get_defaults().trainer
        changed = [key for key in vars(defaults) if self.config.trainer[key] != defaults[key]]
        self.pipeline = Pipeline(
            {name: self._stage(name, built) for name in self.stage_classes},
            trainer={key: built.trainer[key] for key in changed},
            data=self.own_data or self._data(built.data.as_dict()),
            **{**settings, **self.inputs},
        )
        written = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))["trainer"]
        self.pipeline.trainer_config = {key: written[key] for key in changed}
        if "print_config" in dict(self.options):
            print(as_yaml({"output_dir": self.pipeline.output_dir, **config_of(self.pipeline)}), end="")
            self.parser.exit()

    def _stage(self, name: str, built: Any) -> Stage:
        try:
            return self.stage_classes[name](**built.as_dict().get("stages", {}).get(name, {}))
        except NerDaError as error:
            raise NerDaError(f"In the stage {name!r}: {error}") from None

    def _data(self, settings: dict[str, Any]) -> CrossDomainDataModule:
        if isinstance(settings["reading"], Mapping):
            settings["reading"] = ReadOptions(**settings["reading"])
        return CrossDomainDataModule(**{**settings, **self.data_inputs})


def _unwrap_data(recipe: Config) -> Any:
    """Handles `data: {class_path: …}`. Returns a DataModule that cannot serve as a target."""
    data = recipe["data"] = dict(recipe.get("data") or {})
    if not isinstance(data.get("reading", {}), Mapping):
        raise NerDaError(
            f"The config's data.reading is {data['reading']!r}, and must be a mapping of settings."
        )
    if "class_path" not in data:
        return None
    module = {key: data.pop(key) for key in ("class_path", "init_args") if key in data}
    if str(module["class_path"]).rpartition(".")[2] == CrossDomainDataModule.__name__:
        recipe["data"] = {**module.get("init_args", {}), **data}
    elif isinstance(built := build_input(module, "data"), DomainDataModule):
        data.setdefault("target", built)
    elif data:
        raise NerDaError(f"--data.{next(iter(data))} does not apply to the config's {module['class_path']}.")
    else:
        return built
    return None


def _taken(settings: Config, keys: Sequence[str], prefix: str) -> dict[str, Any]:
    return {key: build_input(settings.pop(key), prefix + key) for key in keys if key in settings}


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the names of their options."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _require_known(name: str, known: list[str]) -> None:
    """The parts of one value, such as a logger's arguments, are left to the parser."""
    values = (option for option in known if not any(other.startswith(f"{option}.") for other in known))
    if name not in known and not any(name.startswith(f"{option}.") for option in values):
        raise unknown_option(name, known)
