"""The public names, which `ner_da` hands out on first use."""

from ner_da.data.corpora import load_corpus
from ner_da.data.example import Entity, Example, Examples
from ner_da.data.readers import ReadOptions, read
from ner_da.datamodules.cross_domain import CrossDomainDataModule
from ner_da.datamodules.domains import (
    CoNLLDataModule,
    DomainDataModule,
    MSRADataModule,
    WeiboDataModule,
    WNUTDataModule,
)
from ner_da.errors import NerDaError
from ner_da.evaluation.scores import score
from ner_da.inference.suggestion import suggest
from ner_da.inference.tagger import Tagger
from ner_da.pipeline.pipeline import Pipeline
from ner_da.stages.adversarial_selector import AdversarialSelector
from ner_da.stages.anchor_augmenter import AnchorAugmenter
from ner_da.stages.base import Stage
from ner_da.stages.distiller import Distiller
from ner_da.stages.fine_tuner import FineTuner
from ner_da.stages.generative_augmenter import GenerativeAugmenter
from ner_da.stages.guard import Guard
from ner_da.stages.holdout import Holdout
from ner_da.stages.maml import MAMLMetaLearner
from ner_da.stages.mean_teacher import MeanTeacher
from ner_da.stages.mmd_adapter import MMDAdapter
from ner_da.stages.progressive_distiller import ProgressiveDistiller
from ner_da.stages.sentence_adapter import SentenceAdapter
from ner_da.stages.state import State
from ner_da.stages.tagging import TaggerStage
from ner_da.stages.virtual_adversary import VirtualAdversary
from ner_da.stages.weight_averager import WeightAverager

__all__ = [
    "AdversarialSelector",
    "AnchorAugmenter",
    "CoNLLDataModule",
    "CrossDomainDataModule",
    "Distiller",
    "DomainDataModule",
    "Entity",
    "Example",
    "Examples",
    "FineTuner",
    "GenerativeAugmenter",
    "Guard",
    "Holdout",
    "MAMLMetaLearner",
    "MMDAdapter",
    "MSRADataModule",
    "MeanTeacher",
    "NerDaError",
    "Pipeline",
    "ProgressiveDistiller",
    "ReadOptions",
    "SentenceAdapter",
    "Stage",
    "State",
    "Tagger",
    "TaggerStage",
    "VirtualAdversary",
    "WNUTDataModule",
    "WeiboDataModule",
    "WeightAverager",
    "load_corpus",
    "read",
    "score",
    "suggest",
]
