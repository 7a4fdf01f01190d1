"""Any transformers encoder behind one call that takes packed pieces."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ner_da.data.words import LETTER_CASES
from ner_da.nn.attention import PACKED_ATTENTION
from ner_da.nn.batch import Layout, Pieces
from ner_da.nn.bilstm import BiLSTMModel
from ner_da.nn.dropout import use_fast_dropout

# Packing is exact where pieces meet only in full attention and positions are absolute. Sliding windows
# (ModernBERT) and relative positions (DeBERTa, MPNet) would be silently wrong, so others are padded.
PACKABLE = frozenset({"albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"})


class Encoder(nn.Module):
    """Wraps a transformers model.

    Args:
        neck: The layers that some token classifiers, such as ModernBERT's, put before their linear head.
        adds_case: For a vocabulary without capitals: learn a vector for each letter case, which is added
            to the pieces' embeddings. They start at zero.
    """

    def __init__(
        self, model: PreTrainedModel, neck: nn.Module | None = None, adds_case: bool = False
    ) -> None:
        super().__init__()
        self.model, self.neck = model, neck
        self.cases = None
        if adds_case:
            zeros = torch.zeros(
                len(LETTER_CASES), model.get_input_embeddings().get_parameter("weight").shape[1]
            )
            self.cases = nn.Embedding.from_pretrained(zeros, freeze=False, padding_idx=0)
        config = model.config
        self.width: int = config.hidden_size
        self.is_packable = config.model_type in PACKABLE and not getattr(config, "is_decoder", False)
        if self.is_packable:
            config._attn_implementation = PACKED_ATTENTION
        # RoBERTa numbers positions from after its padding index.
        padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        self.first_position = 0 if padding is None else padding + 1
        self.max_pieces: int = getattr(config, "max_position_embeddings", 2**20) - self.first_position
        use_fast_dropout(model)

    @property
    def learning_rate(self) -> float:
        """A rate that suits this size: 5e-5 for BERT-base, 2e-4 for a six-layer MiniLM."""
        if isinstance(self.model, BiLSTMModel):
            return 5e-3
        return min(1e-3, 5e-5 * (768 / self.width) * (12 / self.model.config.num_hidden_layers))

    def layout(self, device: torch.device, is_training: bool) -> Layout:
        if not self.is_packable:
            return "padded"
        if device.type == "cpu":
            return "ragged"
        # Prediction sorts by length, which leaves too little padding to be worth packing.
        return "rows" if is_training else "padded"

    def embed(self, ids: Tensor, cases: Tensor) -> Tensor:
        embeddings = self.model.get_input_embeddings()(ids)
        return embeddings if self.cases is None else embeddings + self.cases(cases)

    def forward(self, pieces: Pieces, perturbation: Tensor | None = None) -> Tensor:
        """A vector for each piece, as (rows × width, size). `perturbation` is added to the embeddings."""
        embeddings = self.embed(pieces.ids, pieces.cases)
        if perturbation is not None:
            embeddings = embeddings + perturbation
        if self.is_packable:
            output = self.model(
                inputs_embeds=embeddings,
                position_ids=pieces.positions + self.first_position,
                window_runs=pieces.runs,
                window_bias=None if pieces.runs else _window_bias(pieces.windows, embeddings.dtype),
            )
        else:
            output = self.model(inputs_embeds=embeddings, attention_mask=(pieces.windows > 0).long())
        vectors = output.last_hidden_state.flatten(0, 1)
        return vectors if self.neck is None else self.neck(vectors)


def _window_bias(windows: Tensor, dtype: torch.dtype) -> Tensor:
    """The additive block-diagonal mask, made once instead of from a boolean one in every layer."""
    if torch.is_autocast_enabled(windows.device.type):
        dtype = torch.get_autocast_dtype(windows.device.type)
    apart = windows[:, None, :, None] != windows[:, None, None, :]
    return torch.zeros_like(apart, dtype=dtype).masked_fill_(apart, -torch.inf)
