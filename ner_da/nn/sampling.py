"""Batched sampling from a causal language model, under a grammar that only linearised sentences fit."""

from collections.abc import Collection
from enum import IntEnum
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

# transformers has renamed it between releases.
_CACHE_NAMES = ("cache", "past_key_values")


class Kind(IntEnum):
    """What a token is to the grammar. Type t has `B-` at TAG + 2t and `I-` at TAG + 2t + 1."""

    END = 0
    OPENING = 1
    SPACE = 2  # Starts a word, but holds none of it.
    FIRST_PIECE = 3
    LATER_PIECE = 4
    WORD = 5
    TAG = 6


class Grammar:
    """A finite automaton. Its state is the last token's kind, and the type of the entity that it is in.

    Args:
        kinds: Each token's `Kind`.
        types: The numbers of the types that may be used.
    """

    def __init__(self, kinds: Tensor, types: Collection[int]) -> None:
        lasts = (Kind.OPENING, Kind.TAG, Kind.SPACE, Kind.FIRST_PIECE, Kind.WORD)
        states = {state: number for number, state in enumerate(product(lasts, (None, *types)))}
        moves = torch.full((len(states), int(kinds.max()) + Kind.TAG), -1)
        for (last, entity), state in states.items():
            if last in (Kind.SPACE, Kind.FIRST_PIECE):
                moves[state, Kind.LATER_PIECE] = states[Kind.FIRST_PIECE, entity]
            if last != Kind.SPACE:
                for kind in (Kind.SPACE, Kind.FIRST_PIECE, Kind.WORD):
                    moves[state, kind] = states[kind, entity if last == Kind.TAG else None]
            if last not in (Kind.SPACE, Kind.TAG):
                for number in types:
                    moves[state, Kind.TAG + 2 * number] = states[Kind.TAG, number]
            if last in (Kind.FIRST_PIECE, Kind.WORD):
                moves[state, Kind.END] = 0
                if entity is not None:
                    moves[state, Kind.TAG + 2 * entity + 1] = states[Kind.TAG, entity]
        if not (kinds == Kind.LATER_PIECE).any():
            moves[:, Kind.SPACE] = -1
        self.kinds, self.moves = kinds, moves.to(kinds.device)

    def forbidden(self, states: Tensor) -> Tensor:
        """(rows, tokens): what may not come next. A sentence starts in state 0."""
        return (self.moves[states] < 0).index_select(1, self.kinds)

    def advance(self, states: Tensor, tokens: Tensor) -> Tensor:
        return self.moves[states, self.kinds[tokens]]


@torch.no_grad()
def sample(
    model: nn.Module,
    grammar: Grammar,
    opening: int,
    count: int,
    max_tokens: int,
    seed: int,
    temperature: float = 1.0,
    top_k: int | None = None,
) -> list[list[int] | None]:
    """`count` sequences, without their opening and end; None for one that `max_tokens` did not end.

    All rows are equally long, so none is padded, and a finished row leaves the batch and the cache.
    """
    device = grammar.kinds.device
    generator = torch.Generator(device).manual_seed(seed)
    rows = torch.arange(count, device=device)
    states, tokens = torch.zeros_like(rows), torch.full((count, 1), opening, device=device)
    finished: list[list[int] | None] = [None] * count
    caches: dict[str, Any] = {}
    for _ in range(max_tokens):
        # A model that returns no cache reads its whole text again.
        output = model(input_ids=tokens[:, -1:] if caches else tokens, use_cache=True, **caches)
        caches = {name: output[name] for name in _CACHE_NAMES if name in output.keys()}  # noqa: SIM118
        scores = output["logits"][:, -1].float().masked_fill_(grammar.forbidden(states), -torch.inf)
        chosen = _choose(scores, temperature, top_k, generator)
        states, tokens = grammar.advance(states, chosen), torch.cat([tokens, chosen[:, None]], 1)
        ends = grammar.kinds[chosen] == Kind.END
        if ends.any():
            for row, sequence in zip(rows[ends].tolist(), tokens[ends, 1:-1].tolist(), strict=True):
                finished[row] = sequence
            going = (~ends).nonzero().squeeze(1)
            if not len(going):
                break
            rows, states, tokens = rows[going], states[going], tokens[going]
            for cache in caches.values():
                cache.reorder_cache(going)
    return finished


def _choose(scores: Tensor, temperature: float, top_k: int | None, generator: torch.Generator) -> Tensor:
    candidates = None
    if top_k and top_k < scores.shape[1]:
        scores, candidates = scores.topk(top_k)
    # One random number a row, where `multinomial` draws one a token.
    totals = (scores / temperature).softmax(1).cumsum(1)
    shares = 1 - torch.rand(len(totals), 1, generator=generator, device=totals.device)
    chosen = torch.searchsorted(totals, shares * totals[:, -1:])
    # A parallel sum can round upwards at a forbidden token.
    chosen = torch.where(scores.gather(1, chosen).isfinite(), chosen, scores.argmax(1, keepdim=True))
    return (chosen if candidates is None else candidates.gather(1, chosen)).squeeze(1)
