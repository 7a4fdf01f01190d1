"""What every DataModule gives a stage: named sets of examples."""

import os
from dataclasses import dataclass
from typing import Any

from pytorch_lightning import LightningDataModule

from ner_da.configurable import Configurable
from ner_da.data.example import Example
from ner_da.errors import NerDaError


@dataclass
class Data:
    """The examples of a run.

    Attributes:
        sets: What stages may train on and decide by: `source.NAME` for each source, `labeled`,
            `unlabeled`, and `val` if validation data was given explicitly.
        target_types: The types that the result should tag; empty if nothing is known of them.
        val: The target's validation split. It is reported, and decides nothing unless it is also in `sets`.
        test: Scored once, at the end.
        source_val: Held-out source sentences, for reporting how far apart the domains are.
        type_map: The user's matches between type names.
    """

    sets: dict[str, list[Example]]
    target_types: list[str]
    val: list[Example]
    test: list[Example]
    source_val: list[Example]
    type_map: dict[str, str]


def global_seed() -> int:
    """The seed of `seed_everything`, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class NERDataModule(Configurable, LightningDataModule):
    """Holds examples. The stage being fitted packs them, because the tokenizer is its tagger's."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: dict[int, Data] = {}

    def read(self, seed: int) -> Data:
        raise NotImplementedError

    def load(self, seed: int | None = None) -> Data:
        """The examples, read once. Stages fitted alone add their products to its `sets`."""
        seed = global_seed() if seed is None else seed
        if seed not in self._loaded:
            self._loaded = {seed: self.read(seed)}
        return self._loaded[seed]

    def train_dataloader(self) -> Any:
        return self._stage().train_dataloader()

    def val_dataloader(self) -> Any:
        return self._stage().val_dataloader()

    def test_dataloader(self) -> Any:
        return self._stage().test_dataloader()

    def predict_dataloader(self) -> Any:
        raise NerDaError("Use stage.tagger.predict(texts) in place of Trainer.predict.")

    def _stage(self) -> Any:
        if self.trainer is None:
            raise RuntimeError("Batches depend on the stage: pass this DataModule to Trainer.fit with one.")
        return self.trainer.lightning_module
