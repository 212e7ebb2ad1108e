"""The program that `oracle` starts: a pickled request comes in, and an .npz of tensors goes out."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

# Beside a float input, LiteRT gives these integer weights by rounding that input too.
_HYBRID_WEIGHTS = {
    "BATCH_MATMUL": (1,),
    "CONV_2D": (1,),
    "DEPTHWISE_CONV_2D": (1,),
    "FULLY_CONNECTED": (1,),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (*range(1, 12), 16),
}


def run(
    content: bytes,
    inputs: Sequence[Any],
    wanted: Sequence[int],
    exact: bool = False,
    keep_all: bool = False,
) -> list[Any]:
    """`exact` takes the reference kernels, and rounds nothing that the model gives no grid."""
    interpreter = Interpreter(
        model_content=_without_hybrids(content) if exact else content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF if exact else OpResolverType.AUTO,
        experimental_preserve_all_tensors=keep_all,
    )
    places = list(zip(interpreter.get_input_details(), inputs, strict=True))
    for place, array in places:
        if tuple(place["shape"]) != array.shape:
            interpreter.resize_tensor_input(place["index"], array.shape)
    interpreter.allocate_tensors()
    for place, array in places:
        interpreter.set_tensor(place["index"], array)
    interpreter.invoke()
    details = {each["index"]: each for each in interpreter.get_tensor_details()}
    return [_value(interpreter, details[index]) for index in wanted]


def _value(interpreter: Any, tensor: dict[str, Any]) -> Any:
    """LiteRT does not hand out a tensor without elements."""
    if 0 in tensor["shape"]:
        return np.empty(tensor["shape"], tensor["dtype"])
    return interpreter.get_tensor(tensor["index"])


def _without_hybrids(content: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    positions = {getattr(schema.BuiltinOperator, k): v for k, v in _HYBRID_WEIGHTS.items()}
    for graph in model.subgraphs:
        for node in graph.operators or ():
            code = model.operatorCodes[node.opcodeIndex]
            for position in positions.get(max(code.builtinCode, code.deprecatedBuiltinCode), ()):
                is_float = graph.tensors[node.inputs[0]].type == schema.TensorType.FLOAT32
                if is_float and node.inputs[position] >= 0:
                    _widen(model, graph.tensors[node.inputs[position]])
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _widen(model: Any, tensor: Any) -> None:
    """Such weights have no zero points."""
    data, grid = model.buffers[tensor.buffer].data, tensor.quantization
    is_packed = tensor.type == schema.TensorType.INT4
    if data is None or tensor.sparsity or not (is_packed or tensor.type == schema.TensorType.INT8):
        return
    q = data.view(np.int8)
    if is_packed:
        q = np.stack([q << 4 >> 4, q >> 4], 1).ravel()[: np.prod(tensor.shape)]
    scale = grid.scale.reshape(-1, *[1] * (len(tensor.shape) - 1 - grid.quantizedDimension))
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = (q.reshape(tensor.shape) * scale).ravel().view(np.uint8)
    tensor.type, tensor.buffer = schema.TensorType.FLOAT32, len(model.buffers) - 1
    tensor.quantization = None


def main() -> None:
    content, inputs, wanted, options = pickle.load(sys.stdin.buffer)
    answer = io.BytesIO()
    try:
        np.savez(answer, *run(content, inputs, wanted, **options))
    except (RuntimeError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
    sys.stdout.buffer.write(answer.getbuffer())


if __name__ == "__main__":
    main()
