import pytest
import torch

import ner_da
import tiny
from fitting import STAGES, fit, losses, two_domains, without_dropout
from ner_da.stages.graphs import GraphedStep

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(("precision", "accumulate"), [("32-true", 1), ("bf16-mixed", 2), ("16-mixed", 1)])
@pytest.mark.parametrize("name", STAGES)
def test_graphs_give_the_eager_losses_and_no_step_reads_from_the_device(
    trained, name, precision, accumulate, monkeypatch
):
    replays, call = [], GraphedStep.__call__

    def watched(self, step):
        torch.cuda.set_sync_debug_mode("error" if self.captured else "default")
        try:
            return call(self, step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
            replays.append(len(self.captured))

    monkeypatch.setattr(GraphedStep, "__call__", watched)
    curves = []
    for cuda_graphs in (False, True):
        stage = getattr(ner_da, name)(
            ner_da.Tagger.load(trained), steps=20, cuda_graphs=cuda_graphs, accumulate=accumulate
        )
        curves.append(losses(fit(stage, accelerator="cuda", precision=precision)))
    assert len(replays) == 20 and replays[-1] > 0
    assert curves[1] == pytest.approx(curves[0], rel=1e-3 if precision == "32-true" else 3e-2, abs=1e-3)


@pytest.mark.parametrize("name", ["FineTuner", "MMDAdapter", "ProgressiveDistiller"])
def test_the_gpu_trains_as_the_cpu_does(trained, name):
    stages = [getattr(ner_da, name)(without_dropout(trained), steps=20) for _ in range(2)]
    cpu, gpu = (
        losses(fit(s, two_domains(), accelerator=d)) for s, d in zip(stages, ("cpu", "cuda"), strict=True)
    )
    assert gpu == pytest.approx(cpu, rel=5e-3, abs=1e-4)


def test_the_gpu_tags_as_the_cpu_does(trained):
    texts = [example.text for example in tiny.sentences("news", 200, seed=5)]
    texts += ["", " ".join(texts)]
    cpu, gpu = (ner_da.Tagger.load(trained, device, "32-true").predict(texts) for device in ("cpu", "cuda"))
    for left, right in zip(cpu, gpu, strict=True):
        assert [e[:4] for e in left.entities] == [e[:4] for e in right.entities]
        assert [e.score for e in left.entities] == pytest.approx([e.score for e in right.entities], abs=1e-3)
