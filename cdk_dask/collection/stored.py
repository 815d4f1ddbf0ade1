"""What collections and models have in common: a manifest, views, a summary, and a check of every chunk."""

from __future__ import annotations

import html
import os
from functools import cached_property
from typing import Any

import numpy as np

from cdk_dask.collection.views import View
from cdk_dask.display import without_maths
from cdk_dask.errors import InputError
from cdk_dask.store import (
    FORMAT,
    Folder,
    Writer,
    fingerprint,
    load,
    read_manifest,
    save,
    store_kind,
    verify_folders,
)


class Stored:
    """Opens a store of either kind."""

    kind = ""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.store = Folder.at(path)
        self.contents = read_manifest(self.store, self.kind or store_kind(self.store) or "model")
        self.views = [View(**view) for view in self.contents["views"]]

    def __getstate__(self) -> dict[str, Any]:
        """A task is sent the manifest, and none of what has been read since."""
        return {name: getattr(self, name) for name in ("store", "contents", "views")}

    def __fspath__(self) -> str:
        return str(self.store)

    @property
    def version(self) -> str:
        """Changes with every commit to the store."""
        return fingerprint(self.contents)

    @property
    def seconds(self) -> dict[str, float]:
        """How long each step of the last job took."""
        return self.contents["seconds"]

    @cached_property
    def codebooks(self) -> dict[str, np.ndarray]:
        """The visual words of each view that was computed from pictures and has any."""
        pixels = self.contents["pixels"] or {"codebooks": {}}
        return {view: load(self.store / path) for view, path in pixels["codebooks"].items()}

    def check_codebooks(self, other: Stored) -> None:
        """Visual words that were learned apart mean different things, though their views look alike."""
        if self.contents["pixels"] and other.contents["pixels"]:
            same = all(
                np.array_equal(words, other.codebooks.get(v, ())) for v, words in self.codebooks.items()
            )
            if not same or self.contents["pixels"]["embed"] != other.contents["pixels"]["embed"]:
                raise InputError(
                    f"{other.store} describes pictures with other codebooks or another embedding than "
                    f"{self.store}; ingest it with --like {self.store}, or annotate with --images"
                )

    def verify(self) -> int:
        """Read every chunk against its checksum, and return their number."""
        return verify_folders(self.store, self.contents["folders"])

    def summary(self) -> dict[str, Any]:
        views = [str(view) for view in self.views]
        return {"kind": self.kind, "path": str(self.store), "format": FORMAT, "views": views}

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {_brief(value)}" for name, value in self.summary().items())

    def _repr_html_(self) -> str:
        rows = (
            f"<tr><th>{name}</th><td style='text-align: left'>{html.escape(_brief(value))}</td></tr>"
            for name, value in self.summary().items()
        )
        return without_maths(f"<table>{''.join(rows)}</table>")


def is_finished(writer: Writer, made_from: str, overwrite: bool, reuse: bool) -> bool:
    """Whether the store already holds this very job and may be kept. Refuses to replace any other unasked."""
    if writer.contents is None or (overwrite and not reuse):
        return False
    if reuse and writer.contents["made_from"] == made_from:
        return True
    if not overwrite:
        cause = ", made from other inputs or settings" if reuse else ""
        raise InputError(f"{writer.store} already exists{cause}; give --overwrite to replace it")
    return False


def keep_codebooks(pixels: dict[str, Any], codebooks: dict[str, np.ndarray], data: Folder) -> dict[str, Any]:
    """Store the codebooks, and return `pixels` pointing at them."""
    for view, words in codebooks.items():
        save(data / "codebooks" / view, words)
    return {**pixels, "codebooks": {view: (data / "codebooks" / view).inside for view in codebooks}}


def _brief(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - 12:,} more" if len(value) > 12 else ""
        return ", ".join(map(str, value[:12])) + more or "none"
    return f"{value:,}" if type(value) is int else str(value)
