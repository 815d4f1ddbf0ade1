"""Embeddings of texts, kept beside Hugging Face's cache of models: one small file a text."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from cdk_dask.descriptors.hub import assets_folder

_CHECKSUM = 16  # bytes at the start of a file, which tell a torn or damaged one


class TextCache:
    """The texts of the model whose files have the digest `model`. A cache that fails only costs time."""

    def __init__(self, model: str) -> None:
        self._folder = assets_folder() / "texts" / model

    def read(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """The rows of those `texts` that are here."""
        rows = {}
        for text in texts:
            with suppress(OSError):
                stored = self._file(text).read_bytes()
                if stored[:_CHECKSUM] == xxh3_128_digest(stored[_CHECKSUM:]):
                    rows[text] = np.frombuffer(stored, np.float32, offset=_CHECKSUM)
        return rows

    def write(self, rows: Mapping[str, np.ndarray]) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            for text, row in rows.items():
                self._file(text).write_bytes(xxh3_128_digest(row.tobytes()) + row.tobytes())

    def _file(self, text: str) -> Path:
        return self._folder / xxh3_128_hexdigest(text.encode())
