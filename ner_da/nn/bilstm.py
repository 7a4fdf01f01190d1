"""A BiLSTM over word pieces, dressed as a transformers model so that it saves and loads like one."""

from typing import Any

from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput


class BiLSTMConfig(PreTrainedConfig):
    model_type = "ner-da-bilstm"

    def __init__(self, vocab_size: int = 1, embedding_size: int = 128, hidden_size: int = 256, **kwargs: Any):
        super().__init__(**kwargs)
        self.vocab_size, self.embedding_size, self.hidden_size = vocab_size, embedding_size, hidden_size


class BiLSTMModel(PreTrainedModel):
    config_class = BiLSTMConfig

    def __init__(self, config: BiLSTMConfig) -> None:
        super().__init__(config)
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_size)
        self.dropout = nn.Dropout(0.4)
        self.lstm = nn.LSTM(config.embedding_size, config.hidden_size // 2, bidirectional=True)
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor) -> BaseModelOutput:
        lengths = attention_mask.sum(1).cpu()
        packed = pack_padded_sequence(self.dropout(inputs_embeds), lengths, True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], True, total_length=inputs_embeds.shape[1])
        # No piece attends to the others, so the first stands for the sentence by holding their mean.
        mean = states.sum(1) / attention_mask.sum(1, keepdim=True)
        return BaseModelOutput(last_hidden_state=states.select_scatter(mean.to(states.dtype), 1, 0))


AutoConfig.register(BiLSTMConfig.model_type, BiLSTMConfig)
AutoModel.register(BiLSTMConfig, BiLSTMModel)
