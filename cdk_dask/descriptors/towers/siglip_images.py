"""SigLIP's image tower, made quick: integer products, and similar tokens merged at every second layer."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import TensorProto
from PIL import Image

from cdk_dask.descriptors.checkpoint import Checkpoint
from cdk_dask.descriptors.towers.graph import Graph, Value
from cdk_dask.descriptors.towers.layers import Layers, merge_tokens, pick
from cdk_dask.descriptors.towers.runtime import Network
from cdk_dask.descriptors.towers.weights import Weights

MERGED = 0.5  # the share of a picture's tokens that have gone by the last layer
_FINE_GRID = 14 * 14  # A model with fewer patches than these has none to spare.


class Seen(NamedTuple):
    """What the tower finds in some pictures. Both kinds of embedding are in the space of texts."""

    pooled: np.ndarray  # pictures x width
    tokens: np.ndarray  # pictures x tokens x width
    places: np.ndarray  # pictures x rows x columns: the token that each patch went into


class ImageTower:
    """Looks at uint8 RGB images. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        settings = checkpoint.settings("preprocessor_config.json")
        self._size = settings["size"]["width"], settings["size"]["height"]
        self._resample = settings["resample"]
        # On a processor, one picture's tokens already fill the vector units.
        self._network = Network(partial(_graph, Weights(checkpoint, "vision"), settings), batch=1)

    def __call__(self, images: Sequence[np.ndarray]) -> Seen:
        squashed = [np.asarray(Image.fromarray(x).resize(self._size, self._resample)) for x in images]
        return Seen(*self._network(pixels=np.stack(squashed)))


def _graph(weights: Weights, preprocessing: dict, integers: bool) -> bytes:
    graph, layers, size = Graph(), Layers(weights, integers), preprocessing["size"]
    pixels = graph.input("pixels", np.uint8, "pictures", size["height"], size["width"], 3)
    x, grid = _patches(pixels, weights, preprocessing)
    tokens = grid[0] * grid[1]
    sizes = x.cut(2, 0, 1).reshape(0, -1) * 0.0 + 1.0
    places = (sizes * np.arange(tokens, dtype=float)).op("Cast", to=TensorProto.INT64)
    merging = weights.blocks[1:-1:2] if tokens >= _FINE_GRID else []
    merges = round(MERGED * tokens / max(len(merging), 1))
    for block in weights.blocks:
        x = layers.attention(x, sizes, block)
        if block in merging:
            x, sizes, numbers = merge_tokens(x, sizes, tokens, merges)
            tokens, places = tokens - merges, pick(numbers, places)
        x = layers.perceptron(x, block)
    embeddings = _head(layers, layers.norm(x, "post_layernorm"), sizes)
    pooled, own = embeddings.cut(1, 0, 1).reshape(0, -1), embeddings.cut(1, 1, tokens + 1)
    return graph.finish(pooled, own, places.reshape(0, *grid))


def _patches(pixels: Value, weights: Weights, preprocessing: dict) -> tuple[Value, tuple[int, int]]:
    """The first tokens, and their rows and columns. The scaling of the pixels is folded into the weights."""
    kernel, bias = weights.layer("embeddings.patch_embedding")
    kernel, side = kernel.transpose(2, 3, 1, 0), kernel.shape[-1]  # as a patch's bytes lie
    rows, columns = (preprocessing["size"][length] // side for length in ("height", "width"))
    mean, deviation = (np.reshape(preprocessing[name], (-1, 1)) for name in ("image_mean", "image_std"))
    bias = bias - (kernel * mean / deviation).sum(axis=(0, 1, 2))
    kernel = (kernel * preprocessing["rescale_factor"] / deviation).reshape(-1, len(bias))
    patches = pixels.cut(1, 0, rows * side).cut(2, 0, columns * side).reshape(0, rows, side, columns, -1)
    patches = patches.transpose(0, 1, 3, 2, 4).reshape(0, rows * columns, -1).op("Cast", to=TensorProto.FLOAT)
    return patches @ kernel + (bias + weights["embeddings.position_embedding.weight"]), (rows, columns)


def _head(layers: Layers, x: Value, sizes: Value) -> Value:
    """The pooled embedding, in which one learned query attends to all the tokens. Then each token's own, as
    if the query had attended to it alone."""
    weights, heads = layers.weights, layers.weights.heads
    query, key, value = np.split(weights["head.attention.in_proj_weight"], 3)
    query_bias, _, value_bias = np.split(weights["head.attention.in_proj_bias"], 3)
    probe = (query @ weights["head.probe"].ravel() + query_bias).reshape(heads, -1)
    sought = np.einsum("hd,hdw->wh", probe, key.reshape(*probe.shape, -1)) * probe.shape[1] ** -0.5
    attention = (x @ sought + sizes.op("Log").new_axes(2)).op("Softmax", axis=1)
    [values] = layers.products(x, value)
    pooled = (values.reshape(0, 0, heads, -1) * attention.new_axes(3)).op("ReduceSum", [1]).reshape(0, 1, -1)
    mix, bias = weights.layer("head.attention.out_proj")
    [mixed] = layers.products(pooled.op("Concat", values, axis=1), mix)
    return layers.perceptron(mixed + (bias + mix @ value_bias), "head", "layernorm")
