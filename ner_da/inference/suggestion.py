"""Which unlabelled sentences to label next."""

import random
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ner_da.data.example import Example, Examples, fold
from ner_da.datamodules.overlap import without_overlap
from ner_da.datamodules.sampling import MAX_UNLABELED, capped_sample
from ner_da.errors import NerDaError, choices, log
from ner_da.inference.strategies import DEFAULT_STRATEGY, STRATEGIES
from ner_da.inference.tagger import Tagger, as_example

# "mixed" clusters this many of the most uncertain sentences for each one that it picks.
_SHORTLIST = 5
_CLUSTERING_ROUNDS = 10


def suggest(
    tagger: Tagger,
    pool: Iterable[str | Example],
    count: int,
    exclude: Iterable[str | Example] = (),
    strategy: str = DEFAULT_STRATEGY,
    seed: int = 0,
    max_pool: int = MAX_UNLABELED,
) -> Examples:
    """The `count` texts of the pool that are best labelled next, with the tagger's entities in them.

    Args:
        exclude: Texts that are labelled already, or reserved for validation or testing.
        strategy: "mixed", "uncertain", "diverse" or "random". The last two also take a bare encoder.
        max_pool: Rank a seeded sample of this many texts from a larger pool.
    """
    if strategy not in STRATEGIES:
        raise NerDaError(f"Unknown strategy {strategy!r}. {choices(strategy, STRATEGIES)}")
    if not 0 < count <= max_pool:
        raise NerDaError(f"--count is {count}, and must be from 1 to --max_pool, which is {max_pool}.")
    if not tagger.is_trained and strategy in ("mixed", "uncertain"):
        raise NerDaError(
            f"The strategy {strategy!r} needs a trained tagger, and {tagger.about.get('encoder')} is a bare "
            "encoder. Give a trained model, or choose --strategy diverse."
        )
    candidates = _candidates(pool, list(map(as_example, exclude)), max_pool, seed)
    if len(candidates) < count:
        log.warning(f"Only {len(candidates):,} texts are left to suggest, not {count:,}.")
        count = len(candidates)
    chosen = [candidates[place] for place in _choose(tagger, candidates, count, strategy, seed)]
    return tagger.predict(chosen) if tagger.is_trained else Examples(e.without_labels() for e in chosen)


def _candidates(
    pool: Iterable[str | Example], exclude: list[Example], limit: int, seed: int
) -> list[Example]:
    texts = map(as_example, [pool] if isinstance(pool, str) else pool)
    sample = capped_sample((e for e in texts if e.starts), limit, seed, "texts")
    distinct: dict[str, Example] = {}
    for example in sample:
        distinct.setdefault(fold(example.text), example)
    # A text that merely holds an excluded sentence comes back in parts, which would not match its id.
    whole = set(map(id, without_overlap(list(distinct.values()), exclude)[0]))
    candidates = [example for example in distinct.values() if id(example) in whole]
    if len(candidates) < len(sample):
        repeated, excluded = len(sample) - len(distinct), len(distinct) - len(candidates)
        log.info(f"Skipped {repeated:,} repeated texts, and {excluded:,} that are labelled or excluded.")
    return candidates


def _choose(tagger: Tagger, candidates: list[Example], count: int, strategy: str, seed: int) -> list[int]:
    if strategy == "random" or not candidates:
        return random.Random(seed).sample(range(len(candidates)), count)
    doubts, vectors = _doubts_and_vectors(tagger, candidates)
    ranked = doubts.argsort(descending=True, stable=True)
    if strategy == "uncertain":
        return ranked[:count].tolist()
    if strategy == "mixed":
        ranked = ranked[: _SHORTLIST * count]
    weights = doubts[ranked] + 1e-6 if strategy == "mixed" else torch.ones(len(ranked))
    return ranked[sorted(_representatives(vectors[ranked], weights, count, seed))].tolist()


@torch.no_grad()
def _doubts_and_vectors(tagger: Tagger, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """How unsure the tagger is of each text, and the direction of its mean word vector from the pool's."""
    doubts, vectors = [], []
    # Doubt about a type that is not reported is no reason to label: its tags count as O.
    is_shown = [True, *(name not in tagger.hidden_types for name in tagger.network.head.types for _ in "BI")]
    shown_as = torch.arange(len(is_shown)) * torch.tensor(is_shown)
    for reading in tagger.read(examples, per_word=lambda words: words):
        marginals = tagger.network.crf.marginals(tagger.network.head(reading.words), reading.first)
        shown = torch.zeros(marginals.shape).index_add(1, shown_as, marginals.cpu())
        entropies, lengths = torch.special.entr(shown).sum(1), torch.tensor(reading.word_counts)
        # The sum would favour the longest texts, and the mean headlines of one or two words.
        doubts.append(torch.segment_reduce(entropies, "sum", lengths=lengths) / lengths.sqrt())
        vectors.append(torch.segment_reduce(reading.words.cpu(), "mean", lengths=lengths))
    means = torch.cat(vectors)
    return torch.cat(doubts), normalize(means - means.mean(0))


def _representatives(vectors: Tensor, weights: Tensor, count: int, seed: int) -> list[int]:
    """A different vector near each centre of weighted k-means on the unit sphere, seeded as k-means++."""
    generator = torch.Generator().manual_seed(seed)
    distances, seeds = torch.full_like(weights, 2.0), []
    for _ in range(count):
        seeds.append(int(torch.multinomial(weights * distances.clamp_min(1e-9), 1, generator=generator)))
        distances = torch.minimum(distances, 1 - vectors @ vectors[seeds[-1]])
    centres = vectors[seeds]
    for _ in range(_CLUSTERING_ROUNDS):
        nearest = torch.cat([(part @ centres.T).argmax(1) for part in vectors.split(1024)])
        # An empty cluster keeps its centre.
        centres = normalize((1e-9 * centres).index_add(0, nearest, vectors * weights[:, None]))
    is_taken = torch.zeros(len(vectors), dtype=torch.bool)
    for centre in centres:
        is_taken[(vectors @ centre).masked_fill(is_taken, -torch.inf).argmax()] = True
    return is_taken.nonzero().flatten().tolist()
