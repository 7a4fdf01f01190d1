"""Runs recipes over seeds and label budgets on the same samples, beside the baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ner_da.datamodules.base import NERDataModule
from ner_da.errors import NerDaError, log
from ner_da.evaluation.bootstrap import sentence_counts
from ner_da.evaluation.verdicts import REFERENCE, Outcome, Row, draw_learning_curve, summarise
from ner_da.files import atomic, read_json, remove, write_json
from ner_da.pipeline import fingerprints
from ner_da.pipeline.console import quiet_lightning
from ner_da.pipeline.parser import FitCLI
from ner_da.pipeline.recipes import Config, load_configs
from ner_da.pipeline.reuse import ReusingPipeline
from ner_da.stages.state import MAIN, State

BASELINES = ("source-only", "target-only", REFERENCE)


class Comparison:
    """Running it again in the same folder computes only what is new or changed.

    Args:
        recipes: Presets or config files. The first one's data and encoder serve the baselines too.
        folder: Where runs and results go.
        budgets: Label budgets; by default the one that the data gives.
        seeds: Each fixes the sample of labels and the training.
        options: Options of `ner-da fit` for every run. `--stages.NAME.*` goes to recipes with that stage.
        split: "test", or "val" when choosing settings.
        keep_models: Keep each run's model, not only its scores.
    """

    def __init__(
        self,
        recipes: Sequence[str],
        folder: str | Path,
        budgets: Sequence[int] = (),
        seeds: Sequence[int] = (0, 1, 2),
        options: Sequence[str] = (),
        split: str = "test",
        keep_models: bool = False,
    ) -> None:
        self.folder, self.split, self.keep_models = Path(folder).expanduser(), split, keep_models
        self.budgets, self.seeds, self.options = (
            list(dict.fromkeys(budgets)),
            list(dict.fromkeys(seeds)),
            options,
        )
        first = load_configs(recipes[:1])
        common: Config = {
            key: first[key] for key in ("encoder", "data", "trainer", "max_pieces") if key in first
        }
        self.configs = {name: load_configs([common, name]) for name in dict.fromkeys([*BASELINES, *recipes])}
        self._stages = {name for config in self.configs.values() for name in config["stages"]}

    def run(self) -> list[Row]:
        """Writes comparison.json and curve.png, and returns the rows of the table."""
        for name in self.configs:  # A bad option fails before any training.
            self._pipeline(name, self.seeds[0], None)
        marker = self.folder / "comparison.json"
        if not marker.exists() and any(
            path.name not in ("runs", "stages") for path in self.folder.glob("[!.]*")
        ):
            raise NerDaError(
                f"{self.folder} holds other files. Give --output_dir a new folder or a comparison's."
            )
        budgets: list[int | None] = [*self.budgets] or [None]
        found = [outcome for seed in self.seeds for budget in budgets for outcome in self._cell(seed, budget)]
        found.sort(key=lambda outcome: list(self.configs).index(outcome.recipe))
        # Budgets above the labels that exist are all the same runs.
        rows = summarise(list({(o.recipe, o.seed, o.labels): o for o in found}.values()))
        write_json(marker, {"split": self.split, "seeds": self.seeds, "rows": list(map(asdict, rows))})
        with atomic(self.folder / "curve.png") as scratch:
            draw_learning_curve(rows, self.split, scratch)
        return rows

    def _pipeline(self, name: str, seed: int, budget: int | None) -> ReusingPipeline:
        config = self.configs[name]
        options = [*self._options_for(config), f"--seed_everything={seed}"]
        options += [] if budget is None else [f"--data.budget={budget}"]
        with quiet_lightning():
            pipeline = ReusingPipeline.of(FitCLI(config, options).pipeline, self.folder / "stages")
        devices = pipeline.trainer.get("devices", 1)
        if (len(devices) if isinstance(devices, list) else devices) not in (1, "1"):
            raise NerDaError(
                "compare uses one device. To use more, start one for each seed, in the same folder."
            )
        pipeline.wandb_group = pipeline.wandb_group or self.folder.resolve().name
        pipeline.keeps_model = self.keep_models
        return pipeline

    def _options_for(self, config: Config) -> Iterator[str]:
        """The options without those of stages that only other recipes have."""
        is_foreign = False
        for option in self.options:
            if option.startswith("--"):
                stage = option.split(".")[1] if option.startswith("--stages.") else None
                is_foreign = stage in self._stages and stage not in config["stages"]
            if not is_foreign:
                yield option

    def _cell(self, seed: int, budget: int | None) -> Iterator[Outcome]:
        data = self._pipeline(REFERENCE, seed, budget).data
        assert data is not None
        loaded = data.load(seed)
        if not getattr(loaded, self.split):
            raise NerDaError(
                f"There is no {self.split} data to compare on. Give --data.{self.split}, or a corpus."
            )
        fingerprint = fingerprints.of_data(loaded)
        for name in self.configs:
            if name == "target-only" and not loaded.sets["labeled"]:
                continue
            pipeline = self._pipeline(name, seed, budget)
            state = pipeline.start(data)
            if name == "source-only" and not (state.parts("source") or state.models[MAIN].is_trained):
                continue
            key = fingerprints.digest(pipeline.conditions(pipeline.stages, state), fingerprint)
            labels = len(loaded.sets["labeled"])
            folder = self.folder / "runs" / f"{Path(name).stem}-{labels}-seed{seed}-{key[:10]}"
            is_done = (folder / "counts.json").exists()
            log.info(f"{name}, {labels} labels, seed {seed}{': already done' if is_done else ''}")
            if not is_done:
                self._fit(pipeline, data, state, folder)
            stages = read_json(folder / "metrics.json")["stages"]
            yield Outcome(
                name,
                seed,
                labels,
                validation_labels=len(loaded.sets.get("val", ())),
                counts=read_json(folder / "counts.json")[self.split],
                seconds=sum(stage["seconds"] for stage in stages),
                is_undone=not all(stage["kept"] for stage in stages),
            )

    def _fit(self, pipeline: ReusingPipeline, data: NERDataModule, state: State, folder: Path) -> None:
        pipeline.output_dir, pipeline.resume, pipeline.started = folder, True, state
        tagger = pipeline.fit(data).tagger
        counts = {
            split: sentence_counts(gold, state.predict(tagger, gold)).tolist()
            for split, gold in (("val", state.data.val), ("test", state.data.test))
        }
        write_json(folder / "counts.json", counts)
        if not self.keep_models:
            remove(folder / "model")
