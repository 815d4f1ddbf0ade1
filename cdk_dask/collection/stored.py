"""What collections and models have in common: a checked manifest, views, and a summary."""

from __future__ import annotations

import html
import os
from functools import cached_property
from itertools import product
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from cdk_dask.collection.views import View, same_weights
from cdk_dask.display import without_maths
from cdk_dask.errors import DamagedStoreError, InputError
from cdk_dask.store import Folder, Writer, fingerprint, load, read_manifest, save, store_kind, verify_folders


class Pixels(Struct, frozen=True):
    """How pictures become views. `codebooks` has the path of each view's visual words."""

    views: list[str]
    embed: str | None
    version: int
    codebooks: dict[str, str] = {}
    weights: str | None = None  # identifies the files of the model `embed`
    regions: int = 0  # how many of each picture that model describes

    def with_codebooks(self, codebooks: dict[str, np.ndarray], data: Folder) -> Pixels:
        """Stores these below `data`."""
        for view, words in codebooks.items():
            save(data / "codebooks" / view, words)
        paths = {view: (data / "codebooks" / view).inside for view in codebooks}
        return msgspec.structs.replace(self, codebooks=paths)

    def embeds_like(self, other: Pixels) -> bool:
        known = self.weights and other.weights  # then the model may have moved
        return same_weights(self.weights, other.weights) if known else self.embed == other.embed


class Manifest(Struct, frozen=True, kw_only=True):
    views: list[View]
    pixels: Pixels | None = None
    made_from: str | None = None  # a digest of the inputs and settings, by which a second run knows its job
    seconds: dict[str, float] = {}
    folders: dict[str, list[str]] = {}  # the arrays in each folder, filled in by the commit

    def paths(self) -> list[str]:
        """The arrays and folders that it refers to."""
        return list(self.pixels.codebooks.values()) if self.pixels else []

    def commit(self, writer: Writer) -> None:
        """Make this the store's manifest. The folders that it does not refer to go."""
        writer.commit(msgspec.to_builtins(self), self.paths())


class Snapshot(Struct):
    """Stands for a store's path, and opens it as it was when its manifest held `snapshot`."""

    path: str
    snapshot: dict[str, Any]

    def __fspath__(self) -> str:
        return self.path


class Stored:
    """Opens a store of either kind. Its `version` changes with every commit."""

    kind = ""
    manifest_type: type[Manifest] = Manifest

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.store = Folder.at(path)
        self.snapshot = getattr(path, "snapshot", None)
        contents = self.snapshot or read_manifest(self.store, self.kind or store_kind(self.store) or "model")
        self.format: int = contents["format"]
        self.version = fingerprint({name: value for name, value in contents.items() if name != "format"})
        try:
            self.manifest = msgspec.convert(self.upgraded(contents), self.manifest_type, strict=False)
        except msgspec.ValidationError as error:
            raise DamagedStoreError(f"{self.store} has a manifest that cannot be used: {error}") from None

    def upgraded(self, contents: dict[str, Any]) -> dict[str, Any]:
        """The manifest in today's format."""
        return contents

    def __getstate__(self) -> dict[str, Any]:
        """A task is sent the manifest, and none of what has been read since."""
        return {name: getattr(self, name) for name in ("store", "snapshot", "format", "version", "manifest")}

    def __fspath__(self) -> str:
        return str(self.store)

    @property
    def views(self) -> list[View]:
        return self.manifest.views

    @property
    def seconds(self) -> dict[str, float]:
        """How long each step of the last job took."""
        return self.manifest.seconds

    @cached_property
    def codebooks(self) -> dict[str, np.ndarray]:
        """The visual words of each view that was computed from pictures and has any."""
        paths = self.manifest.pixels.codebooks if self.manifest.pixels else {}
        return {view: load(self.store / path) for view, path in paths.items()}

    def check_same_pixels(self, other: Stored) -> None:
        """Views from other visual words or other weights mean different things, though they look alike."""
        for view, given in product(self.views, other.views):
            if (view.name == given.name or len(self.views) == 1) and not same_weights(
                view.weights, given.weights
            ):
                raise InputError(
                    f"{other.store} has embeddings by {given.model}, but {self.store} has them by "
                    f"{view.model}, with other weights; ingest it with --like {self.store}"
                )
        ours, theirs = self.manifest.pixels, other.manifest.pixels
        if ours and theirs:
            same = all(
                np.array_equal(words, other.codebooks.get(v, ())) for v, words in self.codebooks.items()
            )
            if not (same and ours.embeds_like(theirs)):
                raise InputError(
                    f"{other.store} describes pictures with other codebooks or another embedding than "
                    f"{self.store}; ingest it with --like {self.store}, or annotate with --images"
                )

    def verify(self) -> int:
        """Read every chunk against its checksum, and return their number."""
        return verify_folders(self.store, self.manifest.folders)

    def summary(self) -> dict[str, Any]:
        views = [str(view) for view in self.views]
        return {"kind": self.kind, "path": str(self.store), "format": self.format, "views": views}

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {_brief(value)}" for name, value in self.summary().items())

    def _repr_html_(self) -> str:
        rows = (
            f"<tr><th>{name}</th><td style='text-align: left'>{html.escape(_brief(value))}</td></tr>"
            for name, value in self.summary().items()
        )
        return without_maths(f"<table>{''.join(rows)}</table>")


def is_finished(writer: Writer, made_from: str | None, overwrite: bool, reuse: bool) -> bool:
    """Whether the store already holds this very job and may be kept. Refuses to replace any other unasked."""
    if writer.contents is None or (overwrite and not reuse):
        return False
    if reuse and writer.contents["made_from"] == made_from:
        return True
    if not overwrite:
        cause = ", made from other inputs or settings" if reuse else ""
        raise InputError(f"{writer.store} already exists{cause}; give --overwrite to replace it")
    return False


def _brief(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - 12:,} more" if len(value) > 12 else ""
        return ", ".join(map(str, value[:12])) + more or "none"
    return f"{value:,}" if type(value) is int else str(value)
