"""Finds a pretrained model's files, and tells whether they are the ones that a store recorded."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path
from threading import Lock

import xxhash

from cdk_dask.errors import InputError

_WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors")
# All that decides a picture's embedding. Nothing else is fetched, so neither pickles nor code arrive.
_FILES = (*_WEIGHT_FILES, "model.safetensors.index.json", "config.json", "*processor_config.json")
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
    with explained(name), _hashing:
        contents = _hash(tuple((file, *_stamp(file)) for file in _matching(folder, _FILES)))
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
        from huggingface_hub import snapshot_download

        # The cache comes first: with no network, asking the hub takes over a minute to fail.
        for wanted in dict.fromkeys((revision or "main", "main")):
            with suppress(OSError):
                cached = snapshot_download(
                    name, revision=wanted, allow_patterns=[*_FILES], local_files_only=True
                )
                if _matching(Path(cached), _WEIGHT_FILES):
                    return Path(cached)
            if wanted != "main":
                with suppress(OSError):  # A later revision may still hold the same weights.
                    return Path(snapshot_download(name, revision=wanted, allow_patterns=[*_FILES]))
        return Path(snapshot_download(name, allow_patterns=[*_FILES]))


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
