"""`ner-da fit`: train a tagger."""

from ner_da.pipeline.arguments import split_configs
from ner_da.pipeline.console import quiet_lightning
from ner_da.pipeline.parser import FitCLI
from ner_da.pipeline.recipes import load_configs


def main(args: list[str]) -> None:
    configs, options = split_configs(args)
    with quiet_lightning():
        pipeline = FitCLI(load_configs(configs), options).pipeline
    pipeline.fit()
