"""Presets and config files, merged into one config."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from ner_da.errors import NerDaError, choices

Config = dict[str, Any]

DEFAULT_PRESET = "default"

_PACKAGE = Path(__file__).parent.parent
# The wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _Loader(yaml.SafeLoader):
    """Keys are text, even `NO`, and none may stand twice: YAML would silently drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.YAMLError(f"{key.value!r} stands twice, on line {key.start_mark.line + 1}.")
                seen.add(key.value)
                key.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


def preset_names() -> list[str]:
    """Every preset. A file whose name starts with `_` holds shared settings and is no preset."""
    files = (file for file in PRESETS.rglob("*.yaml") if not file.name.startswith("_"))
    return sorted(file.relative_to(PRESETS).with_suffix("").as_posix() for file in files)


def load_configs(configs: Iterable[str | PathLike[str] | Mapping[str, Any]]) -> Config:
    """The configs merged in order. Unless one names a stage's class, they extend the default preset."""
    layers = [layer for config in configs for layer in _layers(config, Path(), ())]
    if not any(stage and "class_path" in stage for layer in layers for stage in layer["stages"].values()):
        layers = [*_layers(DEFAULT_PRESET, PRESETS, ()), *layers]
    return _combined({"stages": {}}, layers)


def override(config: Config, overrides: Iterable[Mapping[str, Any]]) -> Config:
    """A loaded config with others merged over it."""
    return _combined(config, [layer for other in overrides for layer in _layers(other, Path(), ())])


def check_stage_name(name: str) -> None:
    """A stage's name is also a part of option names and a folder."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise NerDaError(f"The stage name {name!r} must be letters, digits and underscores, led by a letter.")


def _combined(config: Config, layers: list[Config]) -> Config:
    merged = dict(config)
    for layer in layers:
        merged = {**_merged(merged, layer), "stages": _merged_stages(merged["stages"], layer["stages"])}
    seen = dict.fromkeys(
        name for layer in (config, *layers) for name, stage in layer["stages"].items() if stage
    )
    for name in (name for layer in layers for name in layer["stages"] if name not in seen):
        raise NerDaError(f"There is no stage {name!r} to remove. {choices(name, seen)}")
    for name, stage in merged["stages"].items():
        check_stage_name(name)
        if "class_path" not in stage:
            known = [other for other, settings in merged["stages"].items() if "class_path" in settings]
            raise NerDaError(f"The stage {name!r} has no class_path and extends none. {choices(name, known)}")
    return merged


def _layers(
    config: str | PathLike[str] | Mapping[str, Any], folder: Path, trail: tuple[Path, ...]
) -> list[Config]:
    """What the config extends, in order, and then the config itself."""
    where = "the config"
    if not isinstance(config, Mapping):
        file = _find(str(config), folder, trail)
        where, folder, trail = str(file), file.parent, (*trail, file)
        try:
            config = yaml.load(file.read_bytes(), _Loader) or {}
        except (yaml.YAMLError, RecursionError) as error:
            raise NerDaError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    stages = config.get("stages") or {} if isinstance(config, Mapping) else None
    if not isinstance(config, Mapping) or not isinstance(stages, Mapping):
        raise NerDaError(f"In {where}, the settings and their `stages` must be mappings of names, not lists.")
    layer = {**config, "stages": {str(name): _stage(stage, name, where) for name, stage in stages.items()}}
    if "seed" in layer:
        layer["seed_everything"] = layer.pop("seed")
    for group in ("data", "trainer"):
        layer[group] = layer.get(group) or {}
        if not isinstance(layer[group], Mapping):
            raise NerDaError(
                f"In {where}, `{group}` is {layer[group]!r:.60}, and must be a mapping of settings."
            )
    parents = layer.pop("extends", None) or []
    parents = parents if isinstance(parents, list) else [parents]
    return [*(inherited for parent in parents for inherited in _layers(parent, folder, trail)), layer]


def _find(name: str, folder: Path, trail: tuple[Path, ...]) -> Path:
    candidates = [folder / Path(name).expanduser(), PRESETS / f"{name}.yaml", PRESETS / name]
    files = [file.resolve() for file in candidates if file.is_file()]
    if not files:
        raise NerDaError(f"{name!r} is neither a config file nor a preset. {choices(name, preset_names())}")
    if files[0] in trail:
        raise NerDaError(f"{files[0]} extends itself. Remove it from an `extends`.")
    return files[0]


def _stage(stage: Any, name: str, where: str) -> Config | None:
    """A stage's settings may stand beside its class_path or, as LightningCLI has it, under init_args."""
    if stage is None:
        return None
    settings: Any = {"class_path": stage} if isinstance(stage, str) else stage
    if not isinstance(settings, Mapping) or not isinstance(settings.get("init_args") or {}, Mapping):
        raise NerDaError(f"In {where}, the stage {name!r} must be a mapping of its class_path and settings.")
    own = {key: value for key, value in settings.items() if key == "class_path"}
    flat = {key: value for key, value in settings.items() if key not in (*own, "init_args")}
    return {**own, "init_args": {**(settings.get("init_args") or {}), **flat}}


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    classes = {
        str(side["class_path"]).rpartition(".")[2] for side in (base, override) if "class_path" in side
    }
    if len(classes) > 1:
        return override  # Another class has other settings.
    return {**base, **{key: _merged(base.get(key), value) for key, value in override.items()}}


def _merged_stages(base: Config, override: Config) -> Config:
    """`null` removes a stage. A new one goes just before the next inherited one that is named, or last."""
    order, place = list(base), len(base)
    for name in reversed(override):
        if name in base:
            place = order.index(name)
        else:
            order.insert(place, name)
    merged = _merged(base, override)
    return {name: merged[name] for name in order if merged[name] is not None}
