"""The meta-gradients against finite differences and direct transcriptions, in float64."""

import copy

import pytest
import torch

import tiny
from ner_da import Tagger
from ner_da.datamodules.batching import Batcher
from ner_da.inference.pretrained import new_bilstm
from ner_da.nn.inner import EPSILON, InnerOptimizer, chosen_parameters
from ner_da.nn.meta import TASK, MetaLearner
from ner_da.stages.episodes import pack

RATES = {"adamw": (1e-3, 1e-2), "sgd": (0.05, 0.1)}
DECAY, CLIP, STEPS = 0.1, 2.0, 2


def setting(tagger, layout="ragged", passes=1):
    torch.manual_seed(0)
    tagger.retype(sorted(tiny.NAMES))
    network = tagger.network.double().eval()
    batcher = Batcher(tagger.tokenizer, network.head.types, 64, layout)
    sets = [pack(batcher, tiny.sentences("news", 3, seed), passes) for seed in range(4)]
    return network, [sets[:2], sets[2:]]


def learner_for(network, kind, adapt="*", **options):
    inner = InnerOptimizer(chosen_parameters(network, adapt), kind, *RATES[kind], DECAY, CLIP)
    return MetaLearner(network, inner, STEPS, **options)


def meta_gradient(learner, method, tasks):
    with learner.episode(1 / len(tasks)):
        for support, query in tasks:
            getattr(learner, method)(support, query)
    return torch.cat([weight.grad.flatten() for weight in learner.network.parameters()])


def flat(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


def loss_of(network, passes):
    return sum(share * network.crf_loss(batch, network(batch).emissions, TASK) for batch, share in passes)


def adapted(network, kind, adapt, sets):
    """A copy after a step of torch's own optimiser on each set."""
    network = copy.deepcopy(network)
    named = chosen_parameters(network, adapt)
    groups = [{"params": [w], "lr": RATES[kind][name.startswith("head.")]} for name, w in named.items()]
    is_adam = kind == "adamw"
    optimizer = (
        torch.optim.AdamW(groups, eps=EPSILON, weight_decay=DECAY) if is_adam else torch.optim.SGD(groups)
    )
    for passes in sets:
        network.zero_grad()
        loss_of(network, passes).backward()
        norm = torch.nn.utils.get_total_norm([weight.grad for weight in named.values()])
        for weight in named.values():
            weight.grad /= max(1.0, norm / CLIP)
        optimizer.step()
    network.zero_grad()
    return network


@pytest.mark.parametrize(
    ("kind", "adapt", "layout"),
    [("sgd", "*", "ragged"), ("adamw", "*", "ragged"), ("sgd", "head.*", "rows"), ("sgd", "*", "rows"),
     ("sgd", "*", "padded")],
)  # fmt: skip
def test_second_order_matches_finite_differences(encoder, kind, adapt, layout):
    words = [word for example in tiny.sentences("news", 50) for word in example.words]
    network, tasks = setting(new_bilstm(words) if layout == "padded" else Tagger.load(encoder, "cpu"), layout)
    exact = meta_gradient(learner_for(network, kind, adapt), "second_order", tasks)
    approximate = meta_gradient(learner_for(network, kind, adapt), "first_order", tasks)
    start, step = flat(network), 1e-7

    def objective(weights):
        torch.nn.utils.vector_to_parameters(weights, network.parameters())
        return sum(loss_of(adapted(network, kind, adapt, [s] * STEPS), q).item() for s, q in tasks) / 2

    # The second direction is where first order is most wrong.
    for direction in (torch.randn_like(start), exact - approximate):
        direction = direction / direction.norm()
        slope = (objective(start + step * direction) - objective(start - step * direction)) / (2 * step)
        assert float(exact @ direction) == pytest.approx(slope, rel=1e-4, abs=1e-6)
    assert float(approximate @ direction) != pytest.approx(slope, rel=1e-2)


@pytest.mark.parametrize("kind", ["adamw", "sgd"])
@pytest.mark.parametrize("adapt", ["*", ["head.*", "*.layer.1.*"]])
def test_first_order_and_reptile_match_transcriptions(encoder, kind, adapt):
    network, tasks = setting(Tagger.load(encoder, "cpu"))
    start, first_order, reptile = flat(network), 0, 0
    rates = torch.cat(
        [torch.full((w.numel(),), RATES[kind][n.startswith("head.")]) for n, w in network.named_parameters()]
    )
    for support, query in tasks:
        fast = adapted(network, kind, adapt, [support] * STEPS)
        loss_of(fast, query).backward()
        first_order += torch.cat([weight.grad.flatten() for weight in fast.parameters()]) / 2
        reptile += (start - flat(adapted(network, kind, adapt, [support] * STEPS + [query]))) / rates / 2
    learner = learner_for(network, kind, adapt)
    for method, expected in (("first_order", first_order), ("reptile", reptile)):
        torch.testing.assert_close(meta_gradient(learner, method, tasks), expected, rtol=1e-4, atol=1e-5)
        assert torch.equal(flat(network), start)


@pytest.mark.parametrize("method", ["first_order", "second_order", "reptile"])
def test_passes_and_loss_scale_change_nothing(encoder, method):
    network, tasks = setting(Tagger.load(encoder, "cpu"))
    expected = meta_gradient(learner_for(network, "sgd"), method, tasks)
    network, tasks = setting(Tagger.load(encoder, "cpu"), passes=2)
    scaled = meta_gradient(learner_for(network, "sgd", loss_scale=torch.tensor(64.0)), method, tasks)
    torch.testing.assert_close(scaled / 64, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("method", ["first_order", "second_order", "reptile"])
def test_an_inner_overflow_reaches_the_outer_optimiser_and_not_the_loss(encoder, method):
    network, tasks = setting(Tagger.load(encoder, "cpu"))
    learner = learner_for(network.float(), "adamw", loss_scale=torch.tensor(3e38))
    with learner.episode(1.0):
        losses = getattr(learner, method)(*tasks[0])
    assert losses.isfinite().all() and flat(network).isfinite().all()
    assert not all(weight.grad.isfinite().all() for weight in network.parameters())
