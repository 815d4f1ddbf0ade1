"""One tower's tensors and sizes, from a SigLIP model's own files."""

from collections.abc import Iterable
from pathlib import Path

import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16, in which some models are saved
import numpy as np
from safetensors import safe_open

from cdk_dask.descriptors.checkpoint import Checkpoint
from cdk_dask.errors import InputError

# What a setting is where the model's files leave it out.
_USUAL = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}


class Weights:
    """Those of the `tower` "vision" or "text". Only what is asked for is read, and no file stays open."""

    def __init__(self, checkpoint: Checkpoint, tower: str) -> None:
        settings = _USUAL | checkpoint.settings().get(f"{tower}_config", {})
        self.heads, self.epsilon = settings["num_attention_heads"], settings["layer_norm_eps"]
        self.blocks = [f"encoder.layers.{number}" for number in range(settings["num_hidden_layers"])]
        self._model, self._prefix = checkpoint.name, f"{tower}_model."
        self._files: dict[str, Path] = {}
        for file in checkpoint.weight_files:
            with safe_open(file, "numpy") as tensors:
                self._files |= dict.fromkeys(tensors.keys(), file)

    def __getitem__(self, key: str) -> np.ndarray:
        with self._open(key) as tensors:
            return tensors.get_tensor(self._prefix + key).astype(np.float32, copy=False)

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self[f"{name}.weight"], self[f"{name}.bias"]

    def rows(self, key: str, numbers: Iterable[int]) -> np.ndarray:
        """Some rows of a table. That of SigLIP 2's vocabulary takes 790 MB."""
        with self._open(key) as tensors:
            table = tensors.get_slice(self._prefix + key)
            return np.vstack([table[number : number + 1] for number in numbers]).astype(np.float32)

    def _open(self, key: str) -> safe_open:
        if self._prefix + key not in self._files:
            raise InputError(f"{self._model}: the weights are incomplete; {self._prefix}{key} is missing")
        return safe_open(self._files[self._prefix + key], "numpy")
