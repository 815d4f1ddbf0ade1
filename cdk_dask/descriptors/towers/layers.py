"""The layers that SigLIP's two towers share. Tokens are batch x tokens x width.

A token may stand for several, and then weighs as much as they do in attention. `sizes` counts them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from cdk_dask.descriptors.towers.graph import Value
from cdk_dask.descriptors.towers.weights import Weights

# AVX2 adds two products in 16 bits, and 2 x 255 x 63 just fits. Newer processors could take larger weights,
# but with one limit all compute the same integers.
_LARGEST_WEIGHT = 63
_LEAST_GELU = 0.17  # GELU never falls below minus this
_SIGNED_ZERO, _GELU_ZERO = 128, 16  # the byte that stands for 0
_TINY = 1e-20


@dataclass(frozen=True)
class Layers:
    """Makes layers from one tower's `weights`. With `integers`, the large products are of 8-bit numbers."""

    weights: Weights
    integers: bool

    def norm(self, x: Value, name: str) -> Value:
        return x.op("LayerNormalization", *self.weights.layer(name), epsilon=self.weights.epsilon)

    def attention(self, x: Value, sizes: Value | None, name: str) -> Value:
        """With the normalisation before it and the residual connection around it, as `perceptron`."""
        normalised = self.norm(x, f"{name}.layer_norm1")
        (query, query_bias), (key, _), (value, value_bias), (mix, mix_bias) = (
            self.weights.layer(f"{name}.self_attn.{part}_proj") for part in ("q", "k", "v", "out")
        )
        heads = self.weights.heads
        scale = np.float32(len(query) / heads) ** -0.5
        # The keys' bias cancels in the softmax, and the values' passes through it.
        queries, keys, values = self.products(normalised, query * scale, key, value)
        queries, keys, values = (
            part.reshape(0, 0, heads, -1).transpose(0, 2, 1, 3)
            for part in (queries + query_bias * scale, keys, values)
        )
        scores = queries @ keys.transpose(0, 1, 3, 2)
        if sizes:
            scores += sizes.op("Log").new_axes(1, 2)
        attended = (scores.op("Softmax") @ values).transpose(0, 2, 1, 3).reshape(0, 0, -1)
        return x + (self.products(attended, mix)[0] + (mix_bias + mix @ value_bias))

    def perceptron(self, x: Value, name: str, norm: str = "layer_norm2") -> Value:
        (widen, widen_bias), (narrow, bias) = (self.weights.layer(f"{name}.mlp.fc{n}") for n in (1, 2))
        [wide] = self.products(self.norm(x, f"{name}.{norm}"), widen)
        active = wide.op("com.microsoft.FastGelu", widen_bias)
        return x + (self.products(active, narrow, after_gelu=True)[0] + bias)

    def products(self, x: Value, *matrices: np.ndarray, after_gelu: bool = False) -> list[Value]:
        """`x @ matrix.T` for each of the `matrices`."""
        if not self.integers:
            return [x @ matrix.T for matrix in matrices]
        # Each token has its own step, since a few are 100 times the others.
        zero = _GELU_ZERO if after_gelu else _SIGNED_ZERO
        highest = x.op("ReduceMax", [-1])
        lowest = _LEAST_GELU / zero if after_gelu else (x.op("ReduceMin", [-1]) / -float(zero) + _TINY)
        steps = (highest / (255.0 - zero)).op("Max", lowest)
        flat = steps.reshape(-1)
        zeros = (flat * 0.0 + float(zero)).op("Cast", to=TensorProto.UINT8)
        rows = x.reshape(-1, matrices[0].shape[1]).op("QuantizeLinear", flat, zeros, axis=0)
        integers = rows.op("Reshape", x.op("Shape"))
        return [_integer_product(integers, zero, matrix) * steps for matrix in matrices]


def _integer_product(integers: Value, zero: int, matrix: np.ndarray) -> Value:
    """Each output has its own step."""
    steps = np.maximum(matrix.max(axis=1), -matrix.min(axis=1)).clip(_TINY) / _LARGEST_WEIGHT
    scaled = matrix / steps[:, None]
    rounded = np.rint(scaled, out=scaled).astype(np.int8)
    return integers.op("com.microsoft.MatMulIntegerToFloat", rounded.T, 1.0, steps, np.uint8(zero))


def merge_tokens(x: Value, sizes: Value, tokens: int, merges: int) -> tuple[Value, Value, Value]:
    """`merges` fewer of the `tokens`, their sizes, and the new number of each old token.

    This follows Bolya et al., "Token Merging: Your ViT but Faster", ICLR 2023, but by Ward's criterion, which
    strays less from the full model: each token proposes to join the earlier one that adds least to the
    patches' squared error, and the cheapest proposals are carried out.
    """
    graph, order = x.graph, np.arange(tokens)
    products, inverse = x @ x.transpose(0, 2, 1), sizes.op("Reciprocal")
    halves = products.reshape(0, -1).op("Gather", order * (tokens + 1), axis=1) * 0.5
    distances = halves.new_axes(2) + halves.new_axes(1) - products
    later = np.where(order[:, None] <= order, np.inf, 0)
    costs = distances / (inverse.new_axes(2) + inverse.new_axes(1)) + later
    partners = costs.op("ArgMin", axis=2, keepdims=0)
    _, ranked = graph.node("TopK", costs.op("ReduceMin", [2], keepdims=0), [tokens], largest=0, outputs=2)
    leaving, staying = ranked.cut(1, 0, merges), ranked.cut(1, merges, tokens)
    homes = (partners * 0 + order).op("ScatterElements", leaving, pick(partners, leaving), axis=1)
    for _ in range(merges.bit_length()):  # A token's partner may be leaving too.
        homes = pick(homes, homes)
    members = staying.new_axes(2).op("Equal", homes.new_axes(1)).op("Cast", to=TensorProto.FLOAT)
    shares = members * sizes.new_axes(1)
    merged = shares.op("ReduceSum", [2], keepdims=0)
    numbers = graph.constant(np.arange(tokens - merges, dtype=float)) @ members
    return (shares / merged.new_axes(2)) @ x, merged, numbers.op("Cast", to=TensorProto.INT64)


def pick(values: Value, places: Value) -> Value:
    """From each row of `values`, those at that row's `places`."""
    return values.op("GatherElements", places, axis=1)
