"""Several fine-tunes of one model, as one."""

import copy

import torch

from ner_da.errors import NerDaError
from ner_da.stages.base import Stage
from ner_da.stages.state import MAIN, State


class WeightAverager(Stage):
    """Averages the weights of models that were trained from the same start.

    Args:
        models: Their names. Those of skipped stages are left out.
        output: The name to give the average.
    """

    def __init__(self, models: list[str], output: str = MAIN) -> None:
        self.models, self.output = models, output

    def models_used(self) -> tuple[list[str], list[str]]:
        return self.models, [self.output]

    def skip_reason(self, state: State) -> str | None:
        is_idle = set(self.models).intersection(state.models) <= {self.output}
        return "no other model was trained" if is_idle else None

    @torch.no_grad()
    def run(self, state: State) -> None:
        taggers = [state.models[name].to(state.device) for name in self.models if name in state.models]
        if len({(tagger.network.head.types, tagger.network.head.depth) for tagger in taggers}) > 1:
            raise NerDaError(f"The models {self.models} have different types, so they cannot be averaged.")
        average = copy.deepcopy(taggers[0])
        for mean, *weights in zip(
            *(tagger.network.parameters() for tagger in [average, *taggers]), strict=True
        ):
            mean.copy_(torch.stack(weights).mean(0))
        state.models[self.output] = average
