"""Each loss against its equation, written out with loops."""

import math

import pytest
import torch

from ner_da.nn import losses


def vectors(count, seed):
    return torch.randn(count, 5, dtype=torch.double, generator=torch.Generator().manual_seed(seed))


def mean_squared_distance(points):
    return sum((a - b).square().sum() for a in points for b in points).detach() / len(points) ** 2


def equation_5(source, target, bandwidth):
    def mean_kernel(left, right):
        pairs = [(a - b).square().sum() for a in left for b in right]
        return sum((-d / (bandwidth * scale)).exp() for d in pairs for scale in (0.5, 1, 2)) / 3 / len(pairs)

    return mean_kernel(source, source) + mean_kernel(target, target) - 2 * mean_kernel(source, target)


@pytest.mark.parametrize("sizes", [(1, 1), (7, 3), (2, 9)])
def test_sentence_mmd(sizes):
    source, target = vectors(sizes[0], 0).requires_grad_(), vectors(sizes[1], 1) + 1
    ours = losses.sentence_mmd(source, target)
    expected = equation_5(source, target, mean_squared_distance(torch.cat([source, target])))
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, source), torch.autograd.grad(expected, source))


@pytest.mark.parametrize("points", [vectors(6, 0).float(), torch.ones(3, 5)])
def test_mmd_of_identical_sets_is_zero_and_never_negative(points):
    assert 0 <= losses.sentence_mmd(points, points) < 1e-6


def test_word_mmd_weighs_types_and_ignores_o_and_one_sided_types():
    words = vectors(10, 2)
    tags = torch.tensor([1, 2, 0, 3, 5, 1, 0, 4, 3, 3])
    source, target = torch.arange(10) < 5, (torch.arange(10) >= 5) & (torch.arange(10) < 9)
    bandwidth = mean_squared_distance(words[[0, 1, 3, 4, 5, 7, 8]])
    expected = equation_5(words[[0, 1]], words[[5]], bandwidth) + equation_5(
        words[[3]], words[[7, 8]], bandwidth
    )
    torch.testing.assert_close(losses.word_mmd(words, tags, source, target, 3, 0.25), 0.25 * expected)
    assert losses.word_mmd(words, tags * 0, source, target, 3, 0.25) == 0


def test_contrastive():
    originals, distorted = vectors(4, 3), vectors(4, 4)
    unit = [vector / vector.norm() for vector in (*originals, *distorted)]
    expected = sum(
        -math.log(
            math.exp(unit[n] @ unit[n + 4] / 0.05)
            / sum(math.exp(unit[n] @ unit[m] / 0.05) for m in range(8) if m != n)
        )
        for n in range(4)
    )
    assert losses.contrastive(originals, distorted, 0.05).item() == pytest.approx(expected / 4)


def test_soft_cross_entropy():
    teacher, student = vectors(3, 5).softmax(1), vectors(3, 6).softmax(1)
    expected = [
        -sum(t.item() * math.log(s) for t, s in zip(*row, strict=True))
        for row in zip(teacher, student, strict=True)
    ]
    assert losses.soft_cross_entropy(teacher, student).tolist() == pytest.approx(expected)


def test_the_encoder_climbs_the_loss_that_the_discriminator_descends():
    logits = torch.tensor([[2.0, -1.0], [0.5, 0.3]], requires_grad=True)
    is_target, p = torch.tensor([False, True]), logits.sigmoid()
    expected = -torch.stack([p[0, 0].log() + (1 - p[0, 1]).log(), (1 - p[1, 0]).log() + p[1, 1].log()]) / 2
    ours = losses.domain_cross_entropy(losses.reverse_gradient(logits, 0.5), is_target)
    torch.testing.assert_close(ours, expected)
    gradients = [torch.autograd.grad(value.sum(), logits)[0] for value in (ours, expected)]
    torch.testing.assert_close(gradients[0], -0.5 * gradients[1])


def test_domain_invariance():
    scores = losses.domain_invariance(torch.tensor([0.5, 0.9, 0.6]), torch.tensor([0.5, 0.1, 0.0]), 0.1)
    assert scores.tolist() == pytest.approx([1.1, 0.7, 0.9])
