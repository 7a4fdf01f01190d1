"""Undoes adaptation that did not help."""

from ner_da.errors import log
from ner_da.stages.base import Stage
from ner_da.stages.holdout import HELD_OUT
from ner_da.stages.state import MAIN, State


class Guard(Stage):
    """Keeps the main model only if it scores no lower than plain fine-tuning on held-out labels.

    It judges all the stages since the baseline together, because one may lower F1 and still help later.
    Put it after a stage that ends on the target's labels. Labels that `Holdout` took go back to `labeled`.

    Args:
        baseline: The name of the plainly fine-tuned model.
        min_entities: With fewer held-out entities than this it does not judge, and the main model stays.
    """

    def __init__(self, baseline: str = "plain", min_entities: int = 20) -> None:
        self.baseline, self.min_entities = baseline, min_entities

    def models_used(self) -> tuple[list[str], list[str]]:
        return [MAIN, self.baseline], [MAIN]

    def skip_reason(self, state: State) -> str | None:
        if self.baseline not in state.models:
            return "no plain fine-tuning has run to compare with"
        if state.finished and self.baseline in state.finished[-1]["models"] and not state.parts(HELD_OUT):
            return "no stage has run since plain fine-tuning"
        entities = sum(len(example.entities) for example in state.examples("val", HELD_OUT))
        if entities < self.min_entities and not state.parts(HELD_OUT):
            return f"{entities} held-out entities are too few to judge by, so the fixed recipe stands"
        return None

    def run(self, state: State) -> None:
        judges = state.examples("val", HELD_OUT)
        adapted, plain = (state.score(state.model(name), judges)["f1"] for name in (MAIN, self.baseline))
        is_kept = adapted >= plain
        if not is_kept:
            state.models[MAIN] = state.models[self.baseline]
            for record in reversed(state.finished):
                if self.baseline in record["models"]:
                    break
                record["kept"] = False
        if state.parts(HELD_OUT):
            state.sets["labeled"] = state.examples("labeled", HELD_OUT)
        entities = sum(len(example.entities) for example in judges)
        state.notes["summary"] = {"adapted_f1": adapted, "plain_f1": plain, "judged_entities": entities}
        log.info(
            f"Adaptation is {'kept' if is_kept else 'undone'}: {100 * adapted:.1f} F1 against "
            f"{100 * plain:.1f} for plain fine-tuning, on {entities:,} held-out entities."
        )
