"""A linear-chain CRF over BIO tags that cannot produce an illegal sequence.

Tag 0 is `O`; type t has `B-` at 2t + 1 and `I-` at 2t + 2. The methods take the words of any number of
sentences end to end, as `emissions` (words, tags), with `first` (words) true where a sentence starts.
"""

import math
from typing import NamedTuple

import torch
import torchcrf
from torch import Tensor

from ner_da.nn.scan import max_product, scan, sentence_lengths


class Decoded(NamedTuple):
    """The entities on the best path: first word, last word (exclusive), type and probability."""

    starts: Tensor
    ends: Tensor
    types: Tensor
    probabilities: Tensor


def _is_inside(tags: Tensor) -> Tensor:
    return (tags > 0) & (tags % 2 == 0)


class CRF(torchcrf.CRF):
    """Adds hard constraints, marginals, unknown tags and packed sentences to `torchcrf.CRF`.

    Attributes:
        twice_differentiable: Backpropagate through the recursion, as second-order methods need.
            Otherwise the same gradient comes from the marginals, for a fraction of the work.
    """

    legal_start: Tensor
    legal_move: Tensor

    def __init__(self, num_types: int) -> None:
        super().__init__(2 * num_types + 1, batch_first=True)
        self.twice_differentiable = False
        tags = torch.arange(self.num_tags)
        types = (tags + 1) // 2
        self.register_buffer("legal_start", ~_is_inside(tags), persistent=False)
        self.register_buffer("legal_move", ~_is_inside(tags) | (types[:, None] == types), persistent=False)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)

    def negative_log_likelihood(self, emissions: Tensor, first: Tensor, allowed: Tensor) -> Tensor:
        """A term a word; a sentence's terms sum to −log P(its path keeps to the `allowed` tags).

        One allowed tag a word gives the usual loss (PDALN† Eq. 3); several are summed over.
        """
        scores = torch.stack([emissions, emissions.masked_fill(~allowed, -math.inf)])
        potentials, shift, moves = self._potentials(scores, first)
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.twice_differentiable):
            forward, behind = _messages(potentials, first, moves)
            previous = (forward / forward.sum(-1, keepdim=True)).roll(1, 1)
        reached = torch.where(first[:, None], 1.0, previous @ moves) * potentials
        terms = reached.sum(-1).log() + shift
        if not self.twice_differentiable:
            # With the messages held fixed, this has the gradient of log Z.
            local = (reached * behind).sum(-1).log()
            terms = terms.detach() + (local - local.detach())
        return (terms[0] - terms[1]).to(torch.promote_types(emissions.dtype, torch.float32))

    def marginals(self, emissions: Tensor, first: Tensor) -> Tensor:
        """P(tag) of every word, as (words, tags)."""
        potentials, _, moves = self._potentials(emissions[None], first)
        forward, behind = _messages(potentials, first, moves)
        return _normalised(forward * behind)[0].to(torch.promote_types(emissions.dtype, torch.float32))

    def best_tags(self, emissions: Tensor, first: Tensor) -> Tensor:
        """The Viterbi path."""
        potentials, _, moves = self._potentials(emissions[None], first)
        best = scan(potentials, first[None], moves[None], max_product)[0]
        # pointers[w, j] is word w's best tag if the next word has tag j.
        rows = max(1, 2**22 // self.num_tags**2)
        pointers = torch.cat([(part[:, None, :] * moves.T).argmax(-1) for part in best.split(rows)])
        pointers = torch.where(first.roll(-1)[:, None], best.argmax(-1, keepdim=True), pointers)
        reach, longest = 1, int(sentence_lengths(first).max())
        while reach < longest:
            pointers = pointers.gather(1, pointers.roll(-reach, 0))
            reach *= 2
        return pointers[:, 0]

    def entities(self, emissions: Tensor, first: Tensor) -> Decoded:
        """The best path's entities, each with the probability of exactly that span and type."""
        tags = self.best_tags(emissions, first)
        potentials, _, moves = self._potentials(emissions[None], first)
        forward, behind = (message[0] for message in _messages(potentials, first, moves))
        opens, inside = tags % 2 == 1, _is_inside(tags)
        starts = opens.nonzero().squeeze(1)
        lasts = ((tags > 0) & ~inside.roll(-1)).nonzero().squeeze(1)
        # The posterior is a Markov chain: onward[w] is P(next word's tag | word w's tag).
        onward = _normalised(moves[tags] * (potentials[0] * behind).roll(-1, 0))
        given_previous = torch.where(inside[:, None], onward.roll(1, 0), _normalised(forward * behind))
        log_path = given_previous.gather(1, tags[:, None]).squeeze(1).clamp_min(1e-30).log()
        total = log_path.cumsum(0)
        goes_on = onward[lasts, tags[starts] + 1] * ~first.roll(-1)[lasts]
        probabilities = (total[lasts] - total[starts] + log_path[starts]).exp() * (1 - goes_on)
        return Decoded(starts, lasts + 1, tags[starts] // 2, probabilities.clamp(0, 1))

    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """The parent's log-likelihood of a right-padded batch, under the constraints."""
        mask, first = _unpadded(emissions, mask)
        allowed = torch.nn.functional.one_hot(tags[mask], self.num_tags).bool()
        terms = self.negative_log_likelihood(emissions[mask], first, allowed)
        likelihood = -terms.new_zeros(mask.shape).masked_scatter(mask, terms).sum(1)
        divisor = {"none": None, "sum": 1, "mean": len(mask), "token_mean": len(terms)}[reduction]
        return likelihood if divisor is None else likelihood.sum() / divisor

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The parent's best paths of a right-padded batch, under the constraints."""
        mask, first = _unpadded(emissions, mask)
        return [path.tolist() for path in self.best_tags(emissions[mask], first).split(mask.sum(1).tolist())]

    def _potentials(self, scores: Tensor, first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Word potentials with the start and end scores folded in, their log scale, and the moves."""
        # Doubles give the range that probabilities need, and autocast and TF32 leave them alone.
        dtype = torch.float32 if scores.device.type == "mps" else torch.float64
        opening = self.start_transitions.masked_fill(~self.legal_start, -math.inf)
        edges = torch.where(first[:, None], opening, 0.0) + first.roll(-1)[:, None] * self.end_transitions
        scores = scores.to(dtype) + edges
        shift = scores.detach().amax(-1, keepdim=True)
        # A floor under the unlikely tags, so that constraints can never leave only paths that underflow.
        floor = math.log(torch.finfo(dtype).tiny) / 4
        potentials = (scores - shift).clamp_min(floor).exp() * (scores != -math.inf)
        return potentials, shift.squeeze(-1), self.transitions.to(dtype).exp() * self.legal_move


def _messages(potentials: Tensor, first: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """α, which includes the word's own potential, and β, which does not; both up to scale."""
    chains, last = len(potentials), first.roll(-1)
    both = scan(
        torch.cat([potentials, potentials.flip(1)]),
        torch.stack([first] * chains + [last.flip(0)] * chains),
        torch.stack([moves] * chains + [moves.T] * chains),
        torch.matmul,
    )
    return both[:chains], torch.where(last[:, None], 1.0, both[chains:].flip(1).roll(-1, 1) @ moves.T)


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)


def _unpadded(emissions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    mask = emissions.new_ones(emissions.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
    if not mask[:, 0].all() or (mask[:, 1:] > mask[:, :-1]).any():
        raise ValueError("Every row of the mask must be a run of ones followed by padding.")
    return mask, (mask.cumsum(1) == 1)[mask]
