import itertools

import pytest
import torch
import torchcrf

from ner_da.nn import scan
from ner_da.nn.crf import CRF

LENGTHS = [3, 1, 4, 2, 1]


@pytest.fixture(params=["tree", "stepwise"], autouse=True)
def recursion(request, monkeypatch):
    monkeypatch.setattr(scan, "_STEP_OVERHEAD", 10**12 if request.param == "tree" else 0)


def make(seed, lengths=LENGTHS, types=2, scale=2.0):
    torch.manual_seed(seed)
    crf = CRF(types).double()
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter)
    emissions = (scale * torch.randn(sum(lengths), crf.num_tags, dtype=torch.double)).requires_grad_()
    return crf, emissions, torch.tensor([place == 0 for length in lengths for place in range(length)])


def is_legal(path):
    return all(
        tag % 2 or tag == 0 or before in (tag - 1, tag) for before, tag in itertools.pairwise([0, *path])
    )


def enumerate_paths(crf, emissions):
    paths = torch.tensor(
        [p for p in itertools.product(range(crf.num_tags), repeat=len(emissions)) if is_legal(p)]
    )
    scores = emissions[torch.arange(len(emissions)), paths].sum(1) + crf.transitions[
        paths[:, :-1], paths[:, 1:]
    ].sum(1)
    return paths, scores + crf.start_transitions[paths[:, 0]] + crf.end_transitions[paths[:, -1]]


def assert_same_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    for left, right in zip(*(torch.autograd.grad(value, inputs) for value in (ours, theirs)), strict=True):
        torch.testing.assert_close(left, right)


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_loss_with_unknown_tags_matches_enumeration(seed, twice):
    crf, emissions, first = make(seed)
    crf.twice_differentiable = twice
    allowed = torch.rand(emissions.shape) < 0.5
    allowed[:, seed % 2] = True
    weights = torch.rand(len(LENGTHS), dtype=torch.double)
    expected = 0
    for weight, words, may_be in zip(weights, emissions.split(LENGTHS), allowed.split(LENGTHS), strict=True):
        paths, scores = enumerate_paths(crf, words)
        agrees = may_be[torch.arange(len(words)), paths].all(1)
        expected = expected + weight * (scores.logsumexp(0) - scores[agrees].logsumexp(0))
    terms = crf.negative_log_likelihood(emissions, first, allowed)
    ours = terms @ weights.repeat_interleave(torch.tensor(LENGTHS))
    assert_same_gradients(ours, expected, [emissions, *crf.parameters()])


@pytest.mark.parametrize("seed", range(4))
def test_marginals_best_path_and_entity_probabilities_match_enumeration(seed):
    crf, emissions, first = make(seed)
    marginals, best, entities, origin = [], [], [], 0
    for words in emissions.split(LENGTHS):
        paths, scores = enumerate_paths(crf, words)
        chance = scores.softmax(0)
        marginals.append(torch.einsum("p,pwt->wt", chance, torch.eye(crf.num_tags).double()[paths]))
        path = paths[scores.argmax()].tolist()
        best += path
        closed = torch.nn.functional.pad(paths, (0, 1))
        for start, tag in enumerate(path):
            if tag % 2:
                end = next(n for n in range(start + 1, len(path) + 1) if [*path, 0][n] != tag + 1)
                same = (closed[:, start:end] == torch.tensor(path[start:end])).all(1) & (
                    closed[:, end] != tag + 1
                )
                entities.append(
                    (origin + start, origin + end, tag // 2, pytest.approx(chance[same].sum().item()))
                )
        origin += len(words)
    probe = torch.randn_like(emissions)
    ours, expected = crf.marginals(emissions, first), torch.cat(marginals)
    torch.testing.assert_close(ours, expected)
    assert_same_gradients((ours * probe).sum(), (expected * probe).sum(), [emissions, *crf.parameters()])
    assert crf.best_tags(emissions, first).tolist() == best
    assert list(zip(*(column.tolist() for column in crf.entities(emissions, first)), strict=True)) == entities


@pytest.mark.parametrize("types", [1, 4, 17])
def test_agrees_with_torchcrf_on_long_sentences(types):
    crf, _, _ = make(0, types=types)
    oracle = torchcrf.CRF(crf.num_tags, batch_first=True).double()
    oracle.load_state_dict(crf.state_dict())
    with torch.no_grad():
        oracle.start_transitions[~crf.legal_start] = -1e6
        oracle.transitions[~crf.legal_move] = -1e6
    mask = torch.arange(150) < torch.tensor([150, 1, 77, 20])[:, None]
    emissions = (5 * torch.randn(4, 150, crf.num_tags, dtype=torch.double)).requires_grad_()
    tags = torch.tensor(oracle.decode(torch.randn_like(emissions)))
    ours, theirs = crf(emissions, tags, mask), oracle(emissions, tags, mask)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, [emissions, *crf.parameters()]),
        torch.autograd.grad(theirs, [emissions, *oracle.parameters()]),
    )
    assert crf.decode(emissions, mask) == oracle.decode(emissions, mask)


def test_second_derivatives_match_finite_differences():
    crf, emissions, first = make(0, [3, 2], types=1)
    crf.twice_differentiable = True
    allowed = torch.eye(3, dtype=torch.bool)[[1, 2, 0, 0, 1]]
    assert torch.autograd.gradgradcheck(
        lambda e: crf.negative_log_likelihood(e, first, allowed).sum(), emissions
    )


@pytest.mark.parametrize("scale", [0.0, 1.0, 1e4])
def test_no_illegal_sequence_and_no_overflow_at_any_scale(scale):
    lengths = [300, 5, 40]
    _, emissions, first = make(1, lengths, types=3, scale=scale)
    crf = CRF(3)
    tags = crf.best_tags(emissions.float(), first)
    assert all(is_legal(path.tolist()) for path in tags.split(lengths))
    allowed = torch.eye(7, dtype=torch.bool)[torch.zeros_like(tags)]
    assert crf.negative_log_likelihood(emissions.float(), first, allowed).sum().isfinite()
    assert crf.entities(emissions.float(), first).probabilities.isfinite().all()


def test_half_precision_does_not_reach_the_arithmetic():
    crf, emissions, first = make(2, [500])
    crf, emissions = crf.float(), emissions.detach().bfloat16()
    allowed = torch.eye(5, dtype=torch.bool)[[0] * 500]
    with torch.autocast("cpu", torch.bfloat16):
        mixed = crf.negative_log_likelihood(emissions, first, allowed)
    assert torch.equal(mixed, crf.negative_log_likelihood(emissions.float(), first, allowed))


def test_a_mask_with_holes_is_refused():
    with pytest.raises(ValueError, match="mask"):
        CRF(1).decode(torch.zeros(1, 3, 3), torch.tensor([[1, 0, 1]]))
