"""SigLIP's text tower."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from tokenizers import Tokenizer

from cdk_dask.descriptors.checkpoint import Checkpoint
from cdk_dask.descriptors.towers.graph import Graph
from cdk_dask.descriptors.towers.layers import Layers
from cdk_dask.descriptors.towers.runtime import Network
from cdk_dask.descriptors.towers.weights import Weights

_BATCH = 4


class TextTower:
    """Maps texts to rows in the space of pictures. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._weights = Weights(checkpoint, "text")
        self._positions = self._weights["embeddings.position_embedding.weight"]
        with ThreadPoolExecutor(1) as aside:  # Each takes about a second.
            tokenizer = aside.submit(_tokenizer, checkpoint, len(self._positions))
            self._network = Network(partial(_graph, self._weights, self._positions), _BATCH)
        self._tokenizer = tokenizer.result()

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        numbers, places = np.unique([self._tokenizer.encode(text).ids for text in texts], return_inverse=True)
        table = self._weights.rows("embeddings.token_embedding.weight", numbers.tolist())
        return self._network(tokens=table[places.reshape(len(texts), -1)])[0]


def _tokenizer(checkpoint: Checkpoint, length: int) -> Tokenizer:
    """SigLIP was trained on texts padded to the full `length`, and is read at the last place."""
    tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
    pad = checkpoint.pad_token
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    tokenizer.enable_truncation(length)
    return tokenizer


def _graph(weights: Weights, positions: np.ndarray, integers: bool) -> bytes:
    graph, layers, length = Graph(), Layers(weights, integers), len(positions)
    x = graph.input("tokens", np.float32, "texts", *positions.shape) + positions
    for block in weights.blocks:
        x = layers.attention(x, None, block)
        x = layers.perceptron(x.cut(1, length - 1, length) if block == weights.blocks[-1] else x, block)
    head, bias = weights.layer("head")
    return graph.finish(layers.norm(x, "final_layer_norm").reshape(0, -1) @ head.T + bias)
