"""SigLIP's image tower, made quick: integer linear layers, and similar tokens merged at every layer.

Merging follows Bolya et al., "Token Merging: Your ViT but Faster", ICLR 2023, but pairs tokens by Ward's
criterion on the tokens themselves, which strays less from the full model than the cosine of their keys.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from cdk_dask.descriptors.checkpoint import Checkpoint
from cdk_dask.descriptors.towers import best_device
from cdk_dask.descriptors.towers.linear import Layer, fastest_linear, float_linear

MERGED = 0.6  # the share of a picture's tokens that have gone by the last layer
_FINE_GRID = 14 * 14  # A model with fewer patches than these has none to spare.
# On a processor, one picture's tokens already fill the vector units, and more would overflow the cache.
BATCH = {"cpu": 1, "cuda": 32}

# What a setting is where the model's files leave it out.
_NETWORK = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
_USUAL = {
    **{"hidden_act": "gelu_pytorch_tanh", "vision_use_head": True},
    **{"do_resize": True, "do_rescale": True, "do_normalize": True},
}
_PREPROCESSING = {"size", "resample", "rescale_factor", "image_mean", "image_std"}


def is_usual_siglip(checkpoint: Checkpoint) -> bool:
    """Whether `SiglipTower` implements all that the model's files ask for."""
    preprocessing = checkpoint.settings("preprocessor_config.json")
    settings = checkpoint.settings().get("vision_config", {}) | preprocessing
    return (
        checkpoint.model_type == "siglip"
        and preprocessing.get("image_processor_type", "").startswith("SiglipImageProcessor")
        and preprocessing.keys() >= _PREPROCESSING
        and all(settings.get(key, usual) == usual for key, usual in _USUAL.items())
    )


class _Weights:
    """Makes layers from the image tower's tensors. The files are mapped, so the text tower is never read."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._tensors = {
            key: value for file in checkpoint.weight_files for key, value in load_file(file).items()
        }
        self.network = _NETWORK | checkpoint.settings().get("vision_config", {})
        self.device = best_device()

    def __getitem__(self, key: str) -> Tensor:
        return self._joined([key])

    def _joined(self, keys: Iterable[str]) -> Tensor:
        # Joining makes a copy, which lets go of the file: that may change while the tower is in use.
        return torch.cat([self._tensors[f"vision_model.{key}"] for key in keys]).to(
            self.device, torch.float32
        )

    def linear(self, *names: str, kind: Callable[[Tensor, Tensor], Layer] = float_linear) -> Layer:
        """One layer with the outputs of all `names` side by side."""
        return kind(*(self._joined(f"{name}.{part}" for name in names) for part in ("weight", "bias")))

    def norm(self, name: str) -> Layer:
        weight, bias, eps = self[f"{name}.weight"], self[f"{name}.bias"], self.network["layer_norm_eps"]
        return partial(
            functional.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias, eps=eps
        )

    def perceptron(self, name: str, norm: str, kind: Callable[[Tensor, Tensor], Layer]) -> Layer:
        """The normalisation and the two layers, with the residual connection around them."""
        normalise = self.norm(f"{name}.{norm}")
        widen, narrow = (self.linear(f"{name}.mlp.{layer}", kind=kind) for layer in ("fc1", "fc2"))
        # The model's tanh form of GELU is within 0.0005 of the exact one, which PyTorch computes faster.
        return lambda x: narrow(functional.gelu(widen(normalise(x)))).add_(x)


class _Block:
    def __init__(self, weights: _Weights, name: str) -> None:
        self._heads = weights.network["num_attention_heads"]
        self._norm = weights.norm(f"{name}.layer_norm1")
        self._project = weights.linear(*(f"{name}.self_attn.{x}_proj" for x in "qkv"), kind=fastest_linear)
        self._mix = weights.linear(f"{name}.self_attn.out_proj", kind=fastest_linear)
        self._perceptron = weights.perceptron(name, "layer_norm2", fastest_linear)

    def __call__(self, x: Tensor, sizes: Tensor, merges: int) -> tuple[Tensor, Tensor]:
        queries, keys, values = self._project(self._norm(x)).chunk(3, dim=-1)
        x = self._mix(_attend(queries, keys, values, sizes, self._heads)).add_(x)
        if merges:
            x, sizes = merge_tokens(x, sizes, merges)
        return self._perceptron(x), sizes


class _Pooling:
    """One learned query attends to all the tokens. It is cheap, so it stays in floats."""

    def __init__(self, weights: _Weights) -> None:
        self._heads = weights.network["num_attention_heads"]
        self._norm = weights.norm("post_layernorm")
        parts = (weights[f"head.attention.in_proj_{part}"].chunk(3) for part in ("weight", "bias"))
        query, self._keys, self._values = map(float_linear, *parts)
        self._query = query(weights["head.probe"])
        self._mix = weights.linear("head.attention.out_proj")
        self._perceptron = weights.perceptron("head", "layernorm", float_linear)

    def __call__(self, x: Tensor, sizes: Tensor) -> Tensor:
        x = self._norm(x)
        pooled = _attend(
            self._query.expand(len(x), -1, -1), self._keys(x), self._values(x), sizes, self._heads
        )
        return self._perceptron(self._mix(pooled))[:, 0]


class SiglipTower:
    """Maps uint8 RGB images to their pooled embeddings. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        weights = _Weights(checkpoint)
        self._preprocessing = checkpoint.settings("preprocessor_config.json")
        self._patches = weights["embeddings.patch_embedding.weight"]
        self._positions = weights["embeddings.position_embedding.weight"]
        self._positions += weights["embeddings.patch_embedding.bias"]
        depth, tokens = weights.network["num_hidden_layers"], len(self._positions)
        self._blocks = [_Block(weights, f"encoder.layers.{number}") for number in range(depth)]
        self._merges = round(MERGED * tokens / depth) if tokens >= _FINE_GRID else 0
        self._pool = _Pooling(weights)

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        size, rows = BATCH[self._patches.device.type], []
        for start in range(0, len(images), size):
            batch = [self._pixels(image) for image in images[start : start + size]]
            # Every batch is filled up, because rounding depends on the shape of a product.
            filled = torch.from_numpy(np.stack(batch + batch[:1] * (size - len(batch))))
            rows.append(self._embed(filled.to(self._patches.device))[: len(batch)].cpu())
        return torch.cat(rows).numpy()

    def _pixels(self, image: np.ndarray) -> np.ndarray:
        settings = self._preprocessing
        size = settings["size"]["width"], settings["size"]["height"]
        scaled = (
            np.asarray(Image.fromarray(image).resize(size, settings["resample"])) * settings["rescale_factor"]
        )
        return ((scaled - settings["image_mean"]) / settings["image_std"]).astype(np.float32)

    def _embed(self, pixels: Tensor) -> Tensor:
        patches = functional.conv2d(pixels.permute(0, 3, 1, 2), self._patches, stride=self._patches.shape[-1])
        x = patches.flatten(2).mT.contiguous() + self._positions
        sizes = torch.ones_like(x[..., 0])
        for block in self._blocks:
            x, sizes = block(x, sizes, self._merges)
        return self._pool(x, sizes)


def merge_tokens(x: Tensor, sizes: Tensor, merges: int) -> tuple[Tensor, Tensor]:
    """Each picture's tokens with `merges` fewer, and the number of patches that each stands for.

    `x` is pictures x tokens x width, and `sizes` pictures x tokens. Each token proposes to join the earlier
    one that adds least to the patches' squared error. The cheapest proposals are carried out.
    """
    pictures, tokens = sizes.shape
    order = torch.arange(tokens, device=x.device)
    products = x @ x.mT
    squares = products.diagonal(dim1=1, dim2=2)
    costs = (squares[:, :, None] + squares[:, None] - 2 * products) / (
        1 / sizes[:, :, None] + 1 / sizes[:, None]
    )
    cheapest, partners = costs.masked_fill_(order[:, None] <= order, torch.inf).min(dim=2)
    ranked = cheapest.argsort(dim=1, stable=True)
    leaving, staying = ranked[:, :merges], ranked[:, merges:]
    homes = order.repeat(pictures, 1).scatter_(1, leaving, partners.gather(1, leaving))
    for _ in range(merges.bit_length()):  # A token's partner may be leaving too.
        homes = homes.gather(1, homes)
    shares = (staying[:, :, None] == homes[:, None]) * sizes[:, None]
    merged_sizes = shares.sum(dim=2)
    return (shares / merged_sizes[..., None]) @ x, merged_sizes


def _attend(queries: Tensor, keys: Tensor, values: Tensor, sizes: Tensor, heads: int) -> Tensor:
    """Attention in which a merged token weighs as much as all of its patches."""
    queries, keys, values = (
        part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (queries, keys, values)
    )
    attended = functional.scaled_dot_product_attention(queries, keys, values, sizes.log()[:, None, None])
    return attended.transpose(1, 2).flatten(2)
