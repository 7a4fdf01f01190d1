"""The equations of PDALN†, one function each. None knows about a model, and none reads from the device."""

import torch
from torch import Tensor
from torch.nn import functional

BANDWIDTHS = (0.5, 1.0, 2.0)
"""The kernel is the mean of Gaussians at these multiples of the mean squared distance."""


def squared_mmd(vectors: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Eq. 5, the biased estimate, for several pairs of sets at once from one kernel matrix.

    `source` and `target` are (pairs, vectors) masks. A pair with an empty side gives 0.
    """
    used = (source | target).any(0)
    if vectors.device.type == "cpu":  # Elsewhere shapes must not depend on values.
        vectors, source, target, used = vectors[used], source[:, used], target[:, used], used[used]
    sides = torch.stack([source, target]).to(vectors.dtype)
    sizes = sides.sum(-1, keepdim=True)
    weights = (sides / sizes.clamp_min(1)).diff(dim=0)[0] * (sizes > 0).all(0)
    share = (used / used.sum().clamp_min(1)).to(vectors.dtype)
    with torch.autocast(vectors.device.type, enabled=False):
        centred = vectors - share @ vectors.detach()
        norms = centred.square().sum(1)
        distances = (norms[:, None] + norms - 2 * centred @ centred.T).clamp_min(0)
        scaled = distances / (2 * share @ norms.detach()).clamp_min(1e-12)
        kernel = sum((scaled * (-1 / bandwidth)).exp() for bandwidth in BANDWIDTHS) / len(BANDWIDTHS)
        return ((weights @ kernel) * weights).sum(1).clamp_min(0)


def sentence_mmd(source: Tensor, target: Tensor) -> Tensor:
    """Eq. 10: the squared MMD between two sets of sentence vectors, of any sizes."""
    is_source = torch.arange(len(source) + len(target), device=source.device).unsqueeze(0) < len(source)
    return squared_mmd(torch.cat([source, target]), is_source, ~is_source)[0]


def word_mmd(words: Tensor, tags: Tensor, source: Tensor, target: Tensor, types: int, mu: float) -> Tensor:
    """Eq. 11: μ times the squared MMD between the two domains' words of each type, `O` left out."""
    of_type = (tags + 1) // 2 == torch.arange(1, types + 1, device=tags.device).unsqueeze(1)
    return mu * squared_mmd(words, of_type & source, of_type & target).sum()


def contrastive(originals: Tensor, distorted: Tensor, temperature: float) -> Tensor:
    """Eq. 12: InfoNCE between each sentence and its distortion, against all the others of both sets."""
    with torch.autocast(originals.device.type, enabled=False):
        dtype = torch.promote_types(originals.dtype, torch.float32)
        unit = functional.normalize(torch.cat([originals, distorted]).to(dtype), dim=1)
        similarity = unit[: len(originals)] @ unit.T / temperature
        itself = torch.eye(*similarity.shape, dtype=torch.bool, device=unit.device)
        return -similarity.masked_fill(itself, -torch.inf).log_softmax(1).diagonal(len(originals)).mean()


def soft_cross_entropy(teacher: Tensor, student: Tensor) -> Tensor:
    """Eq. 17's −Σ teacher · log student, a term a word, for two (words, tags) tables of probabilities."""
    return -(teacher * student.clamp_min(1e-30).log()).sum(-1)


def domain_cross_entropy(logits: Tensor, is_target: Tensor) -> Tensor:
    """Eq. 7, a term a word, for the discriminator's two sigmoid outputs (source, target)."""
    truth = torch.stack([~is_target, is_target], 1).float()
    return functional.binary_cross_entropy_with_logits(logits.float(), truth, reduction="none").mean(1)


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The identity, whose gradient is times −strength: the encoder's side of Eq. 8."""
    return values.detach() - strength * (values - values.detach())


def domain_invariance(source: Tensor, target: Tensor, slack: float) -> Tensor:
    """Eq. 9, from the probabilities that a sentence is from the source and from the target."""
    return torch.maximum(1 - (source - 0.5).abs(), 1 - (target - 0.5).abs() + slack)
