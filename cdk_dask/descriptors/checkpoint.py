"""Finds a pretrained model's files, and tells whether they are the ones that a store recorded."""

import json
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

from cdk_dask.errors import InputError

# The image-text models, each with the classes of Transformers that hold one tower alone.
TOWER_CLASSES = {
    "clip": {"vision_config": "CLIPVisionModelWithProjection", "text_config": "CLIPTextModelWithProjection"},
    "siglip": {"vision_config": "SiglipVisionModel", "text_config": "SiglipTextModel"},
    "siglip2": {"vision_config": "Siglip2VisionModel", "text_config": "Siglip2TextModel"},
}

_WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# All that decides a picture's embedding.
_FILES = (*_WEIGHT_FILES, "model.safetensors.index.json", "config.json", *_PROCESSOR_FILES)
_VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json", "merges.txt")
_TOKENIZER_FILES = (*_VOCABULARY_FILES, "tokenizer_config.json", "special_tokens_map.json")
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

    def settings(self, file: str = "config.json") -> dict[str, Any]:
        """The contents of one of the model's JSON files, or nothing if it has no such `file`."""
        with explained(f"{self.name}/{file}"):
            return json.loads((self.folder / file).read_bytes()) if (self.folder / file).exists() else {}

    def tokenizer_digest(self) -> str:
        """The identity of the tokenizer's files, which only texts need. Missing ones are fetched."""
        if self.revision and not _matching(self.folder, _VOCABULARY_FILES):
            _download(self.name, self.revision)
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
        if isinstance(error, ImportError) and error.name in ("torch", "transformers", "huggingface_hub"):
            raise InputError(
                f"{name} needs the embed extra, on every worker: pip install torch transformers"
            ) from None
        raise InputError(f"{name}: cannot use this model: {' '.join(str(error).split())}") from None


def _from_hub(name: str, revision: str) -> Path:
    if Path(name).is_absolute() or name.startswith("."):
        raise InputError(f"{name}: there is no such model folder; every worker needs it at this path")
    with explained(name):
        # The cache comes first: with no network, asking the hub can take over a minute to fail.
        if revision:
            with suppress(OSError):  # If it has gone, the present revision may still hold the same weights.
                return _cached(name, revision) or _download(name, revision)
        try:
            return _cached(name, "main") or _download(name, "main")
        except OSError as error:
            raise InputError(
                f"{name} is no folder, and cannot be fetched from Hugging Face. With no network, give "
                f"--embed a folder that holds the model, or none. The cause: {' '.join(str(error).split())}"
            ) from None


def _cached(name: str, revision: str) -> Path | None:
    from huggingface_hub import snapshot_download

    with suppress(OSError):
        folder = Path(
            snapshot_download(name, revision=revision, allow_patterns=[*_FILES], local_files_only=True)
        )
        if _matching(folder, _WEIGHT_FILES) and _matching(folder, _PROCESSOR_FILES):
            return folder
    return None


def _download(name: str, revision: str) -> Path:
    """Only the files named here are fetched, so neither pickles nor code arrive."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, revision=revision, allow_patterns=[*_FILES, *_TOKENIZER_FILES]))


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
