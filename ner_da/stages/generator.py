"""A language model over linearised sentences: any causal model of transformers, or an LSTM."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from ner_da.augment.linearize import delinearize, linearize
from ner_da.data.example import Example, types_of
from ner_da.datamodules.segments import training_segments
from ner_da.datamodules.tokenizer import WordTokenizer
from ner_da.inference.pretrained import loading_quietly
from ner_da.nn.distributed import from_first_process
from ner_da.nn.dropout import use_fast_dropout
from ner_da.nn.lstm_lm import LSTMLanguageModel
from ner_da.nn.sampling import Grammar, Kind, sample
from ner_da.stages.generator_vocabulary import END, GeneratorVocabulary

LSTM = "lstm"
DEFAULT_GENERATORS = {"English": "openai-community/gpt2", "Chinese": "uer/gpt2-chinese-cluecorpussmall"}

_MAX_PIECES = 128
_PROBES, _PROBE_PIECES = 48, 48
_NOTHING = -100
_PIECES = (Kind.SPACE, Kind.FIRST_PIECE, Kind.LATER_PIECE)


def load_causal(name: str) -> tuple[Any, Any]:
    """A model and its tokenizer. An encoder such as BERT is loaded as a decoder."""
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    with loading_quietly(name):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        config.is_decoder = True
        model = AutoModelForCausalLM.from_pretrained(
            source, config=config, dtype=torch.float32, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer.json or vocabulary that the tokenizers library reads.")
    model.config.pad_token_id = None  # Or it asks for a mask, which padding at the end does not need.
    return model, tokenizer


class Generator(nn.Module):
    """One model for several sets of sentences, each with an opening token of its own.

    Args:
        new_pieces: How many pieces it may write beyond those of the sets; None allows all.

    Attributes:
        sequences: Each training sentence's tokens, from its opening to its end.
    """

    def __init__(
        self,
        name: str,
        sets: Mapping[str, Sequence[Example]],
        new_pieces: int | None,
        device: torch.device,
    ) -> None:
        super().__init__()
        everything = [example for examples in sets.values() for example in examples]
        model, tokenizer = (None, None) if name == LSTM else load_causal(name)
        if tokenizer is None:
            splitter = WordTokenizer.from_words(word for example in everything for word in example.words)
        else:
            splitter = WordTokenizer.from_transformers(tokenizer)
        positions = getattr(getattr(model, "config", None), "max_position_embeddings", None) or 2**20
        # A tag before every word can double a sentence's length.
        limit = min(_MAX_PIECES, positions // 2 - 2)
        lines = {key: list(map(linearize, training_segments(s, splitter, limit))) for key, s in sets.items()}
        words = (item for part in lines.values() for line in part for item in line if isinstance(item, str))
        self.types = sorted({entity.label for example in everything for entity in example.entities})
        self.vocabulary = GeneratorVocabulary(
            words, self.types, len(sets) + 1, None if tokenizer is None else splitter.backend
        )
        *openings, self.plain_opening = self.vocabulary.openings
        self.openings = dict(zip(sets, openings, strict=True))
        self.annotated = {key: frozenset(types_of(examples)) for key, examples in sets.items()}
        self.sequences = [
            [self.openings[key], *self.vocabulary.encode(line), END][: positions - 2]
            for key, part in lines.items()
            for line in part
        ]
        self.max_tokens = min(positions - 2, 2 * _MAX_PIECES, max(map(len, self.sequences)) * 5 // 4)
        self._tables: list[Tensor] = []
        if model is None:
            self.model: Any = LSTMLanguageModel(len(self.vocabulary)).to(device)
        else:
            self.model = model.to(device)
            self._take_vocabulary(tokenizer, new_pieces)
            use_fast_dropout(self.model)

    def parameter_groups(self, lr: float, token_lr: float) -> list[dict[str, Any]]:
        """New tokens have far to go, and so a rate of their own. Pretrained pieces keep their vectors."""
        body = [weight for weight in self.parameters() if not any(weight is table for table in self._tables)]
        return [{"params": body, "lr": lr}, {"params": self._tables, "lr": token_lr, "weight_decay": 0.0}]

    def without_tags(self, sequence: Sequence[int]) -> list[int]:
        return [self.plain_opening, *(t for t in sequence[1:] if self.vocabulary.kinds[t] < Kind.TAG)]

    def forward(self, tokens: Tensor) -> Tensor:
        """Eq. 2: the summed loss of `padded` sequences. Padding at the end needs no mask."""
        logits = self.model(input_ids=tokens[:, :-1].clamp_min(0), use_cache=False)["logits"]
        return nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), tokens[:, 1:].flatten(), ignore_index=_NOTHING, reduction="sum"
        )

    def sample(self, key: str, count: int, seed: int, **options: Any) -> list[Example | str]:
        """Sentences like those of that set. One that cannot be read is the reason why not."""
        kinds = torch.tensor(self.vocabulary.kinds, device=next(self.parameters()).device)
        grammar = Grammar(kinds, [n for n, label in enumerate(self.types) if label in self.annotated[key]])
        results: list[Example | str] = []
        for tokens in sample(
            self.model, grammar, self.openings[key], count, self.max_tokens, seed, **options
        ):
            items = None if tokens is None else self.vocabulary.decode(tokens)
            fault = "unfinished" if tokens is None else "garbled"
            results.append(fault if items is None else delinearize(items, self.annotated[key]))
        return results

    @torch.no_grad()
    def _take_vocabulary(self, tokenizer: Any, new_pieces: int | None) -> None:
        """Rebuilds the embeddings and the head for the vocabulary. The head is most of a CPU's work."""
        vocabulary, model = self.vocabulary, self.model
        start = _first_id(tokenizer.cls_token_id, tokenizer.bos_token_id, tokenizer.eos_token_id)
        end = _first_id(tokenizer.sep_token_id, tokenizer.eos_token_id)
        ranked = from_first_process(lambda: self._likely_pieces(start))
        vocabulary.extend(ranked, len(ranked) if new_pieces is None else new_pieces)
        origins = [origin or [start] for origin in vocabulary.origins]
        origins[END] = [end]
        # A tag starts as the mean of the words that follow it, and so is expected where they were.
        following: dict[int, list[int]] = {}
        for sequence in self.sequences:
            for token, after in pairwise(sequence):
                if vocabulary.kinds[token] >= Kind.TAG:
                    following.setdefault(token, []).extend(vocabulary.origins[after])
        origins = [following.get(token) or origin for token, origin in enumerate(origins)]
        pieces = torch.tensor([piece for origin in origins for piece in origin], device=model.device)
        offsets = torch.tensor([0, *map(len, origins[:-1])], device=model.device).cumsum(0)

        def rows(table: Tensor) -> Tensor:
            return nn.functional.embedding_bag(pieces, table, offsets, mode="mean")

        head = model.get_output_embeddings()
        inputs, outputs = rows(model.get_input_embeddings().weight), rows(head.weight)
        bias = None if head.bias is None else rows(head.bias[:, None]).squeeze(1)
        model.resize_token_embeddings(len(vocabulary), mean_resizing=False)
        head = model.get_output_embeddings()
        # Centring changes no probability, and keeps GPT-2's logits, near -100, within half precision.
        head.weight = nn.Parameter(outputs - outputs.mean(0))
        model.get_input_embeddings().weight.copy_(inputs)
        if bias is not None:
            head.bias.copy_(bias)
        is_new = torch.tensor([[kind not in _PIECES] for kind in vocabulary.kinds], device=model.device)
        self._tables = [model.get_input_embeddings().weight, head.weight]
        for table in self._tables:
            table.register_hook(lambda gradient: gradient * is_new)

    def _likely_pieces(self, start: int) -> list[int]:
        """All pieces, by how much the pretrained model expects them in a sample of the sentences."""
        origins, totals = self.vocabulary.origins, []
        probes = self.sequences[:: len(self.sequences) // _PROBES + 1]
        texts = [[start, *(piece for token in s for piece in origins[token])][:_PROBE_PIECES] for s in probes]
        texts.sort(key=len)
        for first in range(0, len(texts), 8):
            pieces = padded(texts[first : first + 8]).to(self.model.device)
            logits = self.model(input_ids=pieces.clamp_min(0), use_cache=False).logits
            totals.append(logits[pieces >= 0].softmax(1).sum(0))
        return torch.stack(totals).sum(0).argsort(descending=True, stable=True).tolist()


def padded(sequences: Sequence[Sequence[int]]) -> Tensor:
    return pad_sequence([torch.tensor(s) for s in sequences], batch_first=True, padding_value=_NOTHING)


def _first_id(*ids: int | None) -> int:
    return next((number for number in ids if number is not None), 0)
