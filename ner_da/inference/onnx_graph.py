"""An encoder as an ONNX graph from `input_ids`, `attention_mask` and perhaps `case_ids` to `vectors`."""

import copy
import logging
import warnings

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from ner_da.nn.bilstm import BiLSTMModel
from ner_da.nn.encoder import Encoder

_OPSET = 20

_BILSTM = """
<ir_version: 10, opset_import: ["" : {opset}]>
bilstm (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (float[batch, length, {width}] vectors)
    <int64[1] one = {{1}}, int64[1] end = {{{end}}}, int64[3] joined = {{0, 0, {width}}}>
{{
    counts = ReduceSum <keepdims = 0> (attention_mask, one)
    lengths = Cast <to = 6> (counts)
    steps = Transpose (input_ids)
    embedded = Gather (embeddings, steps)
    both = LSTM <direction = "bidirectional", hidden_size = {hidden}> (embedded, W, R, B, lengths)
    by_row = Transpose <perm = [2, 0, 1, 3]> (both)
    states = Reshape (by_row, joined)
    sums = ReduceSum (states, one)
    row_counts = Cast <to = 1> (counts)
    last_axes = Constant <value_ints = [1, 2]> ()
    divisors = Unsqueeze (row_counts, last_axes)
    mean = Div (sums, divisors)
    rest = Slice (states, one, end, one)
    vectors = Concat <axis = 1> (mean, rest)
}}
"""


class Padded(nn.Module):
    """The encoder on right-padded rows, with transformers' own attention. It shares the encoder's weights."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder, {id(weight): weight for weight in encoder.parameters()})
        self.encoder.model.config._attn_implementation = "eager"
        self.eval()

    def forward(self, input_ids: Tensor, attention_mask: Tensor, case_ids: Tensor) -> Tensor:
        encoder, embeddings = self.encoder, self.encoder.embed(input_ids, case_ids)
        vectors = encoder.model(inputs_embeds=embeddings, attention_mask=attention_mask).last_hidden_state
        return vectors if encoder.neck is None else encoder.neck(vectors)


def to_graph(padded: Padded, inputs: tuple[Tensor, ...]) -> onnx.ModelProto:
    if isinstance(padded.encoder.model, BiLSTMModel):
        return _bilstm_graph(padded.encoder.model)
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                padded,
                inputs,
                output_names=["vectors"],
                dynamic_shapes=[{0: "batch", 1: "length"}] * len(inputs),
                opset_version=_OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # Stack traces, with the paths of this machine.
    if not any("case_ids" in node.input for node in model.graph.node):
        del model.graph.input[2:]
    return model


def _bilstm_graph(model: BiLSTMModel) -> onnx.ModelProto:
    """Written out, because torch's exporter cannot follow packed sequences."""
    hidden, weights = model.lstm.hidden_size, model.lstm.state_dict()

    def gates(name: str) -> np.ndarray:
        """Both directions, from torch's order (input, forget, cell, output) to ONNX's."""
        both = torch.stack([weights[f"{name}_l0"], weights[f"{name}_l0_reverse"]])
        return both.unflatten(1, (4, hidden))[:, [0, 3, 1, 2]].flatten(1, 2).numpy()

    graph = onnx.parser.parse_model(_BILSTM.format(opset=_OPSET, hidden=hidden, width=2 * hidden, end=2**62))
    arrays = {
        "embeddings": model.embeddings.weight.detach().numpy(),
        "W": gates("weight_ih"),
        "R": gates("weight_hh"),
        "B": np.concatenate([gates("bias_ih"), gates("bias_hh")], 1),
    }
    graph.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return graph
