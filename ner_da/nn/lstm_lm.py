"""The word-level LSTM language model that DAML compares GPT-2 with."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass
class Memory:
    """The LSTM's state, with the one method of a transformers cache that sampling needs."""

    states: tuple[Tensor, ...]

    def reorder_cache(self, rows: Tensor) -> None:
        self.states = tuple(state[:, rows] for state in self.states)


class LSTMLanguageModel(nn.Module):
    """Called as a causal model of transformers is."""

    def __init__(
        self, tokens: int, embedding_size: int = 300, width: int = 512, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.embeddings, self.dropout = nn.Embedding(tokens, embedding_size), nn.Dropout(dropout)
        self.lstm = nn.LSTM(embedding_size, width, batch_first=True)
        self.head = nn.Linear(width, tokens)

    def forward(self, input_ids: Tensor, cache: Memory | None = None, **_: Any) -> dict[str, Any]:
        # Not every device has a half-precision LSTM.
        with torch.autocast(input_ids.device.type, enabled=False):
            vectors = self.dropout(self.embeddings(input_ids))
            vectors, states = self.lstm(vectors, cache and cache.states)
        return {"logits": self.head(self.dropout(vectors)), "cache": Memory(states)}
