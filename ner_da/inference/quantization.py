"""An ONNX graph's linear layers in 8-bit integers.

ONNX Runtime's own dynamic quantisation takes one scale for a whole batch, so a sentence's result would
depend on its neighbours, and BERT's few huge activations would blur all others. Here each piece has a
scale of its own, and each weight column too. The channels that a layer norm always makes large are first
shrunk, and their weights grown to match, as in SmoothQuant (Xiao et al. 2023).
"""

from contextlib import ExitStack

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node, make_opsetid
from torch import Tensor, nn

_RUNTIME_OPS = "com.microsoft"
_CONSTANTS = {
    "int8.last_axis": np.array([-1]),
    "int8.step": np.array(1 / 127, np.float32),
    "int8.tiny": np.array(1e-12, np.float32),
    "int8.one": np.array(1, np.float32),
    "int8.zero_point": np.array(128, np.uint8),
}


def channel_factors(encoder: nn.Module, inputs: tuple[Tensor, ...]) -> dict[str, np.ndarray]:
    """What to divide each layer norm's output channels by, under the name of its weight."""
    factors = {}

    def measure(name: str, output: Tensor) -> None:
        sizes = output.flatten(0, -2).square().mean(0).sqrt() + 1e-12
        factors[f"{name}.weight"] = (sizes / sizes.median()).clamp_min(1).sqrt().numpy()

    with ExitStack() as hooks, torch.no_grad():
        for name, module in encoder.named_modules():
            if isinstance(module, nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(lambda _, __, out, n=name: measure(n, out)))
        encoder(*inputs)
    return factors


def quantize(model: onnx.ModelProto, factors: dict[str, np.ndarray]) -> None:
    """Rewrites the model in place, given its `channel_factors`."""
    graph = model.graph
    tables = {t.name: t for t in graph.initializer if len(t.dims) == 2 and t.data_type == TensorProto.FLOAT}
    arrays, nodes, quantized = dict(_CONSTANTS), [], set()
    norms = {n.output[0]: n.input[1] for n in graph.node if n.op_type == "LayerNormalization"}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in tables:
            (values, weight), result = node.input, node.output[0]
            matrix, smoothing = numpy_helper.to_array(tables[weight]), []
            if (factor := factors.get(norms.get(values, ""))) is not None:
                matrix, arrays[f"{values}.shrink"] = matrix * factor[:, None], 1 / factor
                smoothing = [make_node("Mul", [values, f"{values}.shrink"], [f"{values}.smooth"])]
                values = f"{values}.smooth"
            if values not in quantized:  # Query, key and value share their input.
                arrays[f"{values}.row_shape"] = np.array([1, -1, len(matrix)])
                quantized.add(values)
                nodes += [*smoothing, *_quantizing(values)]
            scales = np.maximum(np.abs(matrix).max(0), 1e-12) / 127
            arrays |= {
                f"{result}.weight": np.round(matrix / scales).astype(np.int8),
                f"{result}.columns": scales,
            }
            inputs = [
                f"{values}.int8",
                f"{result}.weight",
                "int8.one",
                f"{result}.columns",
                "int8.zero_point",
            ]
            nodes.append(make_node("MatMulIntegerToFloat", inputs, [f"{result}.raw"], domain=_RUNTIME_OPS))
            nodes.append(make_node("Mul", [f"{result}.raw", f"{values}.scales"], [result]))
        elif node.op_type == "Gather" and node.input[0] in tables and node.input[1] == "input_ids":
            table, result = node.input[0], node.output[0]
            arrays[f"{table}.half"] = numpy_helper.to_array(tables[table]).astype(np.float16)
            nodes.append(make_node("Gather", [f"{table}.half", "input_ids"], [f"{result}.half"]))
            nodes.append(make_node("Cast", [f"{result}.half"], [result], to=TensorProto.FLOAT))
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    tensors = [*graph.initializer, *(numpy_helper.from_array(array, name) for name, array in arrays.items())]
    for field, items in {"node": nodes, "initializer": [t for t in tensors if t.name in used]}.items():
        graph.ClearField(field)
        getattr(graph, field).extend(items)
    model.opset_import.append(make_opsetid(_RUNTIME_OPS, 1))


def _quantizing(values: str) -> list[NodeProto]:
    """Nodes that give `VALUES.int8` and each row's scale, `VALUES.scales`."""
    steps = {
        "sizes": ("Abs", values),
        "largest": ("ReduceMax", f"{values}.sizes", "int8.last_axis"),
        "positive": ("Max", f"{values}.largest", "int8.tiny"),
        "scales": ("Mul", f"{values}.positive", "int8.step"),
        # With the pieces along its second axis, QuantizeLinear divides by their scales in the same pass.
        "shape": ("Shape", values),
        "rows": ("Reshape", values, f"{values}.row_shape"),
        "row_scales": ("Reshape", f"{values}.scales", "int8.last_axis"),
        "count": ("Shape", f"{values}.row_scales"),
        "zeros": ("Expand", "int8.zero_point", f"{values}.count"),
        "row_int8": ("QuantizeLinear", f"{values}.rows", f"{values}.row_scales", f"{values}.zeros"),
        "int8": ("Reshape", f"{values}.row_int8", f"{values}.shape"),
    }
    return [make_node(op, inputs, [f"{values}.{name}"]) for name, (op, *inputs) in steps.items()]
