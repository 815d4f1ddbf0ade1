"""Writing an ONNX graph as Python expressions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_OPSETS = {"": 20, "com.microsoft": 1}
_FILE_FORMAT = 9  # The newest that `onnx` writes may be more than the runtime reads.


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Arithmetic on it adds nodes to that graph."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """The ONNX operator `kind`, with this value as its first input."""
        return self.graph.node(kind, self, *others, **attributes)[0]

    def __add__(self, other: Any) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.op("MatMul", other)

    def reshape(self, *shape: int) -> Value:
        """A 0 keeps that axis's length."""
        return self.op("Reshape", shape)

    def transpose(self, *order: int) -> Value:
        return self.op("Transpose", perm=order)

    def new_axes(self, *axes: int) -> Value:
        return self.op("Unsqueeze", axes)

    def cut(self, axis: int, start: int, stop: int) -> Value:
        return self.op("Slice", [start], [stop], [axis])


class Graph:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        self._model = onnx.ModelProto(ir_version=_FILE_FORMAT, opset_import=opsets)
        self._graph = self._model.graph
        self._graph.name = "tower"

    def input(self, name: str, dtype: type, *shape: int | str) -> Value:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def constant(self, values: Any) -> Value:
        """Floats become float32."""
        array, name = np.asarray(values), f"constant{len(self._graph.initializer)}"
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self._graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        return Value(self, name)

    def node(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[Value]:
        """`inputs` are values or constants; None leaves one out. `kind` may start with a domain and a dot."""
        domain, _, operator = kind.rpartition(".")
        given = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        names = [f"{operator}{len(self._graph.node)}.{n}" for n in range(outputs)]
        sources = [x.name if x else "" for x in given]
        self._graph.node.append(helper.make_node(operator, sources, names, domain=domain, **attributes))
        return [Value(self, name) for name in names]

    def finish(self, *outputs: Value) -> bytes:
        self._graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in outputs)
        return self._model.SerializeToString()
