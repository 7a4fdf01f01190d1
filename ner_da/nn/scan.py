"""The forward recursion of a chain, over the words of many sentences laid end to end.

It works on probabilities, rescaled as it goes, so a forbidden move is an exact zero and a step is one
matrix product. `torch.matmul` sums over paths; `max_product` keeps the best one.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Product = Callable[[Tensor, Tensor], Tensor]

# The tree holds a K×K matrix a word (K×K×K under `max_product`); this bounds its memory.
_TREE_ELEMENTS = 2**26
# One sequential step costs about as much in overhead as this many multiplications of the tree.
_STEP_OVERHEAD = 20_000


def max_product(left: Tensor, right: Tensor) -> Tensor:
    return (left.unsqueeze(-1) * right.unsqueeze(-3)).amax(-2)


def scan(potentials: Tensor, first: Tensor, transitions: Tensor, product: Product) -> Tensor:
    """The forward vector of each word, up to scale.

    Args:
        potentials: (chains, words, tags). The chains are independent.
        first: (chains, words), true where a sentence starts.
        transitions: (chains, tags, tags), from row to column.
    """
    tags = potentials.shape[-1]
    work = potentials.numel() * tags**2
    fits = (work if product is max_product else work // tags) <= _TREE_ELEMENTS
    # On a GPU the tree wins whenever it fits, and it needs no lengths read back to the host.
    if not (first.is_cuda and (fits or torch.cuda.is_current_stream_capturing())):
        lengths = sentence_lengths(first)
        if not fits or work > _STEP_OVERHEAD * int(lengths.max()):
            return _stepwise(potentials, lengths, transitions, product)
    steps = torch.where(first[..., None, None], 1.0, transitions.unsqueeze(1)) * potentials.unsqueeze(-2)
    return _tree(steps, product).squeeze(-2)


def sentence_lengths(first: Tensor) -> Tensor:
    starts = first.flatten().nonzero().squeeze(1)
    return starts.diff(append=starts.new_tensor([first.numel()]))


def _rescaled(matrices: Tensor) -> Tensor:
    return matrices / matrices.detach().amax((-2, -1), keepdim=True)


def _tree(steps: Tensor, product: Product) -> Tensor:
    """Multiplies neighbours, recurses, then fills in the words between: log₂(words) levels."""
    words = steps.shape[1]
    # All rows are equal at a sentence's first word, so any one of them is the forward vector.
    opening = steps[:, :1, :1]
    if words == 1:
        return _rescaled(opening)
    odd = _tree(_rescaled(product(steps[:, :-1:2], steps[:, 1::2])), product)
    vectors = steps.new_empty(len(steps), words, 1, steps.shape[-1])
    vectors[:, :1] = opening
    vectors[:, 1::2] = odd
    vectors[:, 2::2] = product(odd[:, : (words - 1) // 2], steps[:, 2::2])
    return _rescaled(vectors)


def _stepwise(potentials: Tensor, lengths: Tensor, transitions: Tensor, product: Product) -> Tensor:
    """Advances every sentence a word at a time, longest first so that finished ones drop off the end."""
    chains, words, tags = potentials.shape
    starts = lengths.cumsum(0) - lengths
    sentence = torch.repeat_interleave(lengths)
    position = torch.arange(chains * words, device=lengths.device) - starts[sentence]
    rank = lengths.argsort(descending=True, stable=True).argsort()
    going = position.bincount()
    slot = (going.cumsum(0) - going)[position] + rank[sentence]
    # One product serves all chains: each sentence then picks the columns of its own.
    moves = transitions.transpose(0, 1).reshape(tags, chains * tags)
    chain = torch.empty_like(rank).index_copy(0, rank, starts // words)
    columns = chain.unsqueeze(1) * tags + torch.arange(tags, device=chain.device)
    vectors: list[Tensor] = []
    for step in potentials.reshape(-1, tags)[slot.argsort()].split(going.tolist()):
        if vectors:
            step = step * product(vectors[-1][: len(step)], moves).gather(1, columns[: len(step)])
        vectors.append(step / step.detach().amax(-1, keepdim=True))
    return torch.cat(vectors)[slot].view(chains, words, tags)
