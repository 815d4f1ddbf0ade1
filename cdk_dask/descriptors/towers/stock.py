"""Towers as Transformers implements them, in float32: any vision model, and the text of image-text ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from cdk_dask.descriptors.checkpoint import TOWER_CLASSES, Checkpoint
from cdk_dask.descriptors.towers import devices
from cdk_dask.errors import InputError

_MAX_ASPECT = 3


class ImageTower:
    """Maps uint8 RGB images to embeddings: in the space of texts if `projected`, else as a vision model."""

    def __init__(self, checkpoint: Checkpoint, projected: bool) -> None:
        self._model, self._projected = _Placed(_load(checkpoint, "vision_config")), projected
        self._processor = transformers.AutoImageProcessor.from_pretrained(
            checkpoint.folder, trust_remote_code=False
        )

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        # One at a time: sizes may differ, and rounding must not depend on an image's neighbours.
        return np.concatenate([self._model.run(partial(self._embed, image)) for image in images])

    def _embed(self, image: np.ndarray, model: Any) -> torch.Tensor:
        inputs = self._processor(images=_picture(image), return_tensors="pt").to(model.device)
        if self._projected:
            output = model(**inputs)
            return output.get("image_embeds", output.get("pooler_output"))
        output = getattr(model, "vision_model", model)(**inputs)
        states, pooled = output.last_hidden_state, output.get("pooler_output")
        if states.ndim == 4:  # a convolutional network's feature map
            return states.mean(dim=(2, 3))
        # A transformer's summary of the image and the mean of its tokens together beat either.
        return torch.cat([states[:, 0] if pooled is None else pooled, states.mean(dim=1)], dim=1)


class TextTower:
    """Maps texts to rows in the space of an image-text model."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        model = _load(checkpoint, "text_config")
        self._model, self._length, self._splitting = (
            _Placed(model),
            model.config.max_position_embeddings,
            Lock(),
        )
        with _quietly():
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                checkpoint.folder, trust_remote_code=False
            )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        # SigLIP was trained on texts padded to the full length, and its embedding is read at the last place.
        with self._splitting:  # A tokenizer serves one thread at a time.
            tokens = self._tokenizer(
                list(texts),
                padding="max_length",
                truncation=True,
                max_length=self._length,
                return_tensors="pt",
            )["input_ids"]

        def embed(model: Any) -> torch.Tensor:
            output = model(input_ids=tokens.to(model.device))
            return output.get("text_embeds", output.get("pooler_output"))

        return self._model.run(embed)


class _Placed:
    """A model that runs on the calling thread's own GPU until one fails, and else on the processor."""

    def __init__(self, model: Any) -> None:
        self._model, self._copying = model, Lock()
        self._copies: dict[int, Any] = {}
        self._gpus = max(torch.cuda.device_count(), 1) if torch.cuda.is_available() else 0

    @torch.no_grad()
    def run(self, use: Callable[[Any], torch.Tensor]) -> np.ndarray:
        torch.set_num_threads(1)  # The callers supply the parallelism.
        if gpus := self._gpus:
            try:
                with self._copying:
                    if (gpu := devices.own_gpu(gpus)) not in self._copies:
                        self._copies[gpu] = deepcopy(self._model).to(f"cuda:{gpu}")
                return use(self._copies[gpu]).cpu().numpy()
            except RuntimeError as error:
                devices.report_failure(error)
                self._gpus = 0
        return use(self._model).numpy()


def _picture(image: np.ndarray) -> Image.Image:
    """Processors scale the shorter side up, which would turn a thin strip into a huge image."""
    picture = Image.fromarray(image)
    shortest = max(picture.size) // _MAX_ASPECT
    return picture.resize((max(picture.width, shortest), max(picture.height, shortest)))


def _load(checkpoint: Checkpoint, tower: str) -> Any:
    """An image-text model's `tower` alone, or the whole of any other model."""
    with _quietly():
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
        kind = transformers.AutoModel
        if checkpoint.reads_text:
            whole, config = config, getattr(config, tower)
            kind = getattr(transformers, TOWER_CLASSES[checkpoint.model_type][tower])
            if hasattr(whole, "projection_dim"):
                config.projection_dim = whole.projection_dim
        if hasattr(config, "mask_ratio"):  # A masked autoencoder would hide patches at random.
            config.mask_ratio = 0.0
        model, loaded = kind.from_pretrained(
            checkpoint.folder,
            config=config,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )

    # Weights that the file lacks are random, and would differ from one worker to the next.
    missing = sorted(loaded["missing_keys"])
    if any(key.startswith("pooler.") for key in missing):  # A classifier's checkpoint has no pooler.
        model.pooler = None
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{checkpoint.name}: the weights are incomplete; {needed[0]} is missing")
    return model.float().eval()


@contextmanager
def _quietly() -> Iterator[None]:
    """Transformers would draw a bar, and list every weight of the other tower as unexpected."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
