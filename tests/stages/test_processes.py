"""A step's gradients do not depend on the number of processes. Run as a script, this file takes that step."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

STAGES = ["FineTuner", "AdversarialSelector", "MMDAdapter", "ProgressiveDistiller"]


def gradients(trained, devices):
    """The gradient that each stage's optimiser receives in its first step."""
    import ner_da
    from fitting import fit, without_dropout

    found = {}
    for name in STAGES:

        class Watched(getattr(ner_da, name)):
            def on_train_start(self):
                super().on_train_start()
                self.optimizer.register_step_pre_hook(lambda *_: self.note_gradient())

            def note_gradient(self):
                found[self.name] = torch.cat([weight.grad.flatten() for weight in self.parameters()])

        weights = {"sentence_weight": 1.0, "word_weight": 1.0, "contrastive_weight": 1.0}
        stage = Watched(without_dropout(trained), steps=1, **(weights if name in STAGES[2:] else {}))
        stage.name, stage.tagger.precision = name, "32-true"
        fit(stage, devices=devices, strategy="ddp" if devices > 1 else "auto")
    return found


def test_two_processes_give_the_gradients_of_one(trained, tmp_path):
    file = tmp_path / "gradients.pt"
    subprocess.run([sys.executable, __file__, trained, file], check=True, cwd=tmp_path, timeout=300)
    alone, shared = gradients(trained, 1), torch.load(file)
    assert list(alone) == list(shared) == STAGES
    for name in STAGES:
        assert float((shared[name] - alone[name]).norm() / alone[name].norm()) == pytest.approx(0, abs=1e-3)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from ner_da.nn.distributed import disconnect, rank_and_world

    result = gradients(sys.argv[1], 2)
    if rank_and_world() == (0, 2):
        torch.save(result, sys.argv[2])
    disconnect()
