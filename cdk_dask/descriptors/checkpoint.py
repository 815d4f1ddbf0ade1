"""Finds a pretrained model's files, and tells whether they are the ones that a store recorded."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path
from threading import Lock
from typing import Any

import xxhash

from cdk_dask.descriptors import hub
from cdk_dask.errors import InputError

log = logging.getLogger("cdk_dask")

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
_PINNED = {DEFAULT_MODEL: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"}

# The image-text models, each with the classes of Transformers that hold one tower alone.
TOWER_CLASSES = {
    "clip": {"vision_config": "CLIPVisionModelWithProjection", "text_config": "CLIPTextModelWithProjection"},
    "siglip": {"vision_config": "SiglipVisionModel", "text_config": "SiglipTextModel"},
    "siglip2": {"vision_config": "Siglip2VisionModel", "text_config": "Siglip2TextModel"},
}

# What our own towers assume, and what a setting is where a model's files leave it out.
_USUAL = {
    **{"hidden_act": "gelu_pytorch_tanh", "vision_use_head": True},
    **{"do_resize": True, "do_rescale": True, "do_normalize": True},
}
_PREPROCESSING = {"size", "resample", "rescale_factor", "image_mean", "image_std"}

_WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# All that decides a picture's embedding.
_FILES = (*_WEIGHT_FILES, "model.safetensors.index.json", "config.json", *_PROCESSOR_FILES)
_VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json", "merges.txt")
_TOKENIZER_FILES = (*_VOCABULARY_FILES, "tokenizer_config.json", "special_tokens_map.json")
_USUAL_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_hashing = Lock()  # Threads that start together must not each read the weights.


@dataclass(frozen=True)
class Checkpoint:
    """A model's files on this machine. `revision` is its commit on the hub, and empty for a folder."""

    name: str
    folder: Path
    contents: str
    revision: str

    @property
    def digest(self) -> str:
        return f"{self.contents}@{self.revision}" if self.revision else self.contents

    @property
    def weight_files(self) -> list[Path]:
        return _matching(self.folder, _WEIGHT_FILES)

    @property
    def model_type(self) -> str:
        return self.settings().get("model_type", "")

    @property
    def reads_text(self) -> bool:
        is_classifier = "Classification" in str(self.settings().get("architectures"))  # It has one tower.
        return self.model_type in TOWER_CLASSES and not is_classifier

    @property
    def is_usual_siglip(self) -> bool:
        """Whether our own towers implement all that the model's files ask for."""
        preprocessing, settings = self.settings("preprocessor_config.json"), self.settings()
        asked = (settings.get("vision_config", {}) | preprocessing, settings.get("text_config", {}))
        return (
            self.reads_text
            and self.model_type == "siglip"
            and preprocessing.get("image_processor_type", "").startswith("SiglipImageProcessor")
            and preprocessing.keys() >= _PREPROCESSING
            and all(each.get(key, usual) == usual for each in asked for key, usual in _USUAL.items())
        )

    @property
    def pad_token(self) -> str:
        """That of its tokenizer.json, or nothing if its files do not settle how texts are split."""
        named = (self.folder / "tokenizer.json").exists() and self.settings("tokenizer_config.json")
        token = named.get("pad_token") or "" if named else ""
        return token["content"] if isinstance(token, dict) else token

    def settings(self, file: str = "config.json") -> dict[str, Any]:
        """The contents of one of the model's JSON files, or nothing if it has no such `file`."""
        with explained(f"{self.name}/{file}"):
            return json.loads((self.folder / file).read_bytes()) if (self.folder / file).exists() else {}

    def tokenizer_digest(self) -> str:
        """The identity of the tokenizer's files, which only texts need. Missing ones are fetched."""
        if self.revision and not all((self.folder / file).exists() for file in _USUAL_TOKENIZER):
            _fetch_tokenizer(self)
        if not _matching(self.folder, _VOCABULARY_FILES):
            raise InputError(f"{self.name}: it has no tokenizer.json, so it cannot embed text")
        return _digest(self.folder, _TOKENIZER_FILES)


def find_checkpoint(name_or_folder: str | os.PathLike[str], weights: str | None = None) -> Checkpoint:
    """The files of a model, fetched from the hub only if the cache lacks them.

    `name_or_folder` is a Hugging Face model's name, or a folder that holds one. `weights` is an earlier
    checkpoint's digest: its revision is preferred, and files with other contents are refused.
    """
    name = os.fspath(name_or_folder)
    recorded, _, revision = (weights or "").partition("@")
    is_folder = Path(name).is_dir()
    folder = Path(name) if is_folder else _from_hub(name, revision)
    if not _matching(folder, _WEIGHT_FILES):
        raise InputError(f"{name}: it has no model.safetensors; pickled weights are never loaded")
    with explained(name):
        contents = _digest(folder, _FILES)
    if recorded and recorded != contents:
        raise InputError(
            f"{name}: its weights or preprocessing are not those that described the stored images "
            f"(found {contents}, recorded {weights}); restore that model, or ingest and train again"
        )
    return Checkpoint(name, folder, contents, "" if is_folder else folder.name)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn whatever the libraries raise over the model `name` into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each architecture fails in a way of its own.
        if isinstance(error, ImportError) and error.name in ("torch", "transformers"):
            raise InputError(
                f"{name} needs the embed extra, on every worker: pip install torch transformers sentencepiece"
            ) from None
        raise InputError(f"{name}: cannot use this model: {' '.join(str(error).split())}") from None


def _from_hub(name: str, revision: str) -> Path:
    if Path(name).is_absolute() or name.startswith("."):
        raise InputError(f"{name}: there is no such model folder; every worker needs it at this path")
    with explained(name):
        if revision:
            with suppress(OSError):  # If it has gone, the present revision may still hold the same weights.
                return _at_revision(name, revision)
        try:
            return _at_revision(name, _PINNED.get(name, "main"))
        except OSError as error:
            raise InputError(
                f"{name} is no folder, and cannot be fetched from Hugging Face. Try again, and the download "
                "goes on from where it stopped. With no network, give --embed a folder that holds the model, "
                f"or none. The cause: {error}"
            ) from None


def _at_revision(name: str, revision: str) -> Path:
    """The cache comes first: with no network, asking the hub can take over a minute to fail."""
    folder = hub.cached(name, revision, _FILES)
    if folder and _has_model(folder):
        return folder
    log.info("Fetching %s from Hugging Face%s", name, ", 1.5 GB, once" * (name == DEFAULT_MODEL))
    return hub.download(name, revision, [*_FILES, *_TOKENIZER_FILES])


@lru_cache(maxsize=8)
def _fetch_tokenizer(checkpoint: Checkpoint) -> None:
    """Once a process, since the hub may lack these files too."""
    try:
        hub.download(checkpoint.name, checkpoint.revision, _TOKENIZER_FILES)
    except OSError as error:
        if not (
            checkpoint.settings("tokenizer_config.json") and _matching(checkpoint.folder, ["vocab.json"])
        ):
            raise InputError(f"{checkpoint.name}: cannot fetch its tokenizer; try again: {error}") from None


def _has_model(folder: Path) -> bool:
    """A download that broke may have left any of the files."""
    weights = _matching(folder, _WEIGHT_FILES)
    is_sharded = weights and "-of-" in weights[0].name
    needed = ["config.json", "model.safetensors.index.json" if is_sharded else "model.safetensors"]
    return (
        all((folder / file).exists() for file in needed)
        and bool(_matching(folder, _PROCESSOR_FILES))
        and (not is_sharded or len(weights) >= int(weights[0].stem.rpartition("-")[2]))
    )


def _digest(folder: Path, patterns: Sequence[str]) -> str:
    with _hashing:
        return _hash(tuple((file, *_stamp(file)) for file in _matching(folder, patterns)))


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def _stamp(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=8)
def _hash(stamped: tuple[tuple[Path, int, int, int], ...]) -> str:
    """The stamps are part of the cache's key, so that a changed file is read again."""
    whole = xxhash.xxh3_128()
    for file, *_ in stamped:
        with file.open("rb") as opened:
            whole.update(file.name.encode() + file_digest(opened, xxhash.xxh3_128).digest())  # type: ignore[arg-type]
    return whole.hexdigest()
