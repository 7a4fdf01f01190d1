"""Everything that can be checked or loaded before any training."""

import copy
from collections.abc import Mapping
from itertools import takewhile
from os import PathLike

from ner_da.datamodules.language import DEFAULT_ENCODERS, language_of
from ner_da.errors import NerDaError, choices, log
from ner_da.inference.pretrained import BILSTM, new_bilstm
from ner_da.inference.tagger import Tagger
from ner_da.pipeline.recipes import check_stage_name
from ner_da.stages.base import Stage
from ner_da.stages.guard import Guard
from ner_da.stages.holdout import Holdout
from ner_da.stages.state import MAIN, State

_USUAL_SETS = ("source", "labeled", "unlabeled", "val", "heldout", "augmented", "selected", "generated")
_UNKNOWN_SAMPLE = 500
_MAX_UNKNOWN_SHARE = 0.05


def check_recipe(stages: Mapping[str, Stage]) -> None:
    if not stages:
        raise NerDaError("The recipe has no stages. Keep at least one.")
    known = [MAIN]
    for name, stage in stages.items():
        check_stage_name(name)
        if not isinstance(stage, Stage):
            raise NerDaError(
                f"The stage {name!r} is a {type(stage).__name__}, which does not extend ner_da.Stage."
            )
        if type(stage).run is Stage.run:
            raise NerDaError(f"The stage {name!r} is a {type(stage).__name__}, which defines no `run`.")
        reads, writes = stage.models_used()
        for model in reads:
            if model not in known:
                raise NerDaError(
                    f"The stage {name!r} reads a model {model!r} that none writes. {choices(model, known)}"
                )
        known += writes
    last = next(
        (stage for stage in reversed(list(stages.values())) if isinstance(stage, Holdout | Guard)), None
    )
    if isinstance(last, Holdout):
        raise NerDaError("No Guard follows the Holdout to give its labels back. Remove both, or neither.")


def check_stages(stages: Mapping[str, Stage], state: State) -> None:
    _check_set_names(stages)
    for name, stage in stages.items():
        stage.name = name
        stage.check(state)
    # Until a stage runs, the state stays as it is now.
    reasons = list(takewhile(bool, (stage.skip_reason(state) for stage in stages.values())))
    if len(reasons) == len(stages) and not state.started_trained:
        listed = "; ".join(f"{name}: {reason}" for name, reason in zip(stages, reasons, strict=True))
        raise NerDaError(f"No stage of the recipe can run on this data ({listed}).")


def _check_set_names(stages: Mapping[str, Stage]) -> None:
    """A stage whose set is missing is skipped, so a mistyped name would otherwise pass for one."""
    known = list(_USUAL_SETS)
    for name, stage in stages.items():
        if not type(stage).__module__.startswith("ner_da."):
            return  # A user's own stage may write any set.
        reads, writes = stage.sets_used()
        for key in reads:
            if key not in known and key.partition(".")[0] not in known:
                raise NerDaError(
                    f"The stage {name!r} reads a set {key!r} that none writes. {choices(key, known)}"
                )
        known += writes


def first_tagger(encoder: str | PathLike[str] | Tagger | None, state: State) -> Tagger:
    text = state.examples("labeled", "unlabeled") or state.examples("source")
    no_labels = NerDaError(
        "There is no labelled data to learn from. Give --data.source, or --data.target with a budget "
        "above 0, or a trained model as --encoder. "
        "`ner-da fit --config quickstart` runs on a built-in sample."
    )
    has_labels = any(example.entities for example in state.examples("source", "labeled"))
    if encoder is None:
        if not has_labels:
            raise no_labels
        language = language_of(text)
        encoder = DEFAULT_ENCODERS[language]
        log.info(f"The text is in {language}, so the encoder is {encoder}; --encoder chooses another.")
    if encoder == BILSTM:
        everything = state.examples("source", "labeled", "unlabeled")
        tagger = new_bilstm(word for example in everything for word in example.words)
    else:
        tagger = copy.deepcopy(encoder) if isinstance(encoder, Tagger) else Tagger.load(encoder, "cpu")
    if not has_labels and not tagger.is_trained:
        raise no_labels
    if not tagger.is_trainable:
        raise NerDaError(f"{encoder} is an export, which cannot train. Give the model that it was made from.")
    words = [word for example in text[:: len(text) // _UNKNOWN_SAMPLE + 1] for word in example.words[:200]]
    pieces, _ = tagger.tokenizer.encode(words)
    if words and (share := (pieces == tagger.tokenizer.special.unknown).mean()) > _MAX_UNKNOWN_SHARE:
        log.warning(f"The encoder does not know {share:.0%} of the text's pieces. Is it for this language?")
    return tagger
