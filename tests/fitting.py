"""Fitting one stage alone, as a notebook would."""

import torch
from pytorch_lightning import Trainer

import tiny
from ner_da import CrossDomainDataModule, Tagger

STAGES = [
    "FineTuner",
    "AdversarialSelector",
    "MMDAdapter",
    "ProgressiveDistiller",
    "MeanTeacher",
    "VirtualAdversary",
    "Distiller",
]


def two_domains(budget=30, **options):
    given = {"source": tiny.sentences("news", 100), "target": tiny.sentences("chat", 70), **options}
    return CrossDomainDataModule(budget=budget, **given)


def without_dropout(folder):
    tagger = Tagger.load(folder, "cpu")
    for module in tagger.network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return tagger


def fit(stage, data=None, **settings):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    common = {"accelerator": "cpu", "devices": 1, "enable_model_summary": False, "log_every_n_steps": 1}
    Trainer(**{**quiet, **common, **settings}).fit(stage, data or two_domains())
    return stage


def losses(stage):
    return [point["loss"] for point in stage.state.notes["curve"] if "loss" in point]


def weights(tagger):
    return torch.cat([weight.detach().cpu().flatten() for weight in tagger.network.parameters()])
