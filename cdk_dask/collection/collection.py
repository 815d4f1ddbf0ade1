"""A stored collection: each view's histograms, the ids and the tags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct, structs
from xxhash import xxh3_128_hexdigest

from cdk_dask.collection.stored import Manifest, Stored
from cdk_dask.collection.view_rows import Images, ViewArray
from cdk_dask.collection.views import CHUNK_ROWS
from cdk_dask.store import Array, Folder, Work, Writer, fingerprint, load, save
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd


class StoredKernel(Struct, frozen=True):
    gamma: float
    iterations: int
    array: str
    of: str  # the digest of what it was computed from: `features`, or with context `identity`


class CollectionManifest(Manifest, frozen=True, kw_only=True):
    arrays: list[str]  # the path of each view
    picture_folders: list[str] = []
    catalogue: str | None = None  # the path of what is known of the picture files
    kernels: list[StoredKernel] = []
    # `commit_rows` fills in the rest.
    rows: str = ""  # the path of the ids, keys and tags
    images: int = 0
    tagged: int = 0
    distinct_tags: int = 0
    skipped: int = 0
    features: str = ""  # a digest of the ids and features
    identity: str = ""  # a digest of those and the tags

    def __post_init__(self) -> None:
        if len(self.arrays) != len(self.views):
            raise ValueError("its views and arrays differ in number")

    def paths(self) -> list[str]:
        kernels = [kernel.array for kernel in self.kernels]
        return [*super().paths(), self.rows, *self.arrays, *kernels, *filter(None, [self.catalogue])]


class Collection(Stored):
    """What `ingest` wrote at `path`. Nothing large is read until it is asked for."""

    kind, manifest_type = "collection", CollectionManifest
    manifest: CollectionManifest

    def __len__(self) -> int:
        return self.manifest.images

    @property
    def rows(self) -> Folder:
        return self.store / self.manifest.rows

    @cached_property
    def ids(self) -> list[str]:
        return load(self.rows / "ids").tolist()

    @cached_property
    def keys(self) -> np.ndarray:
        return load(self.rows / "keys")

    @cached_property
    def tags(self) -> TagLists:
        return load_tags(self.rows / "tags", slice(0, len(self)))

    @property
    def picture_folders(self) -> list[str]:
        """The folders that its pictures were read from."""
        return self.manifest.picture_folders

    @property
    def skipped(self) -> pd.DataFrame:
        """The `id` and `reason` of each image file that the last ingest of pictures could not read."""
        import pandas as pd

        return pd.DataFrame({n: load(self.rows / "skipped" / n) for n in ("id", "reason")})

    def features(self, view: str) -> da.Array:
        """The rows of the `view` of that name: histograms that sum to 1, or an embedding as it was given."""
        import dask.array as da

        [array] = self.arrays([view])
        rows = da.from_array(array.stored, (CHUNK_ROWS, -1), fancy=False).astype(np.float32)
        return rows if array.view.vectors else rows * np.float32(array.view.unit)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({"id": self.ids, "tags": self.tags.to_lists()})

    def arrays(self, names: Sequence[str] | None = None) -> list[ViewArray]:
        """The views with these `names`, or all."""
        found = {}
        for view, path in zip(self.views, self.manifest.arrays, strict=True):
            if not names or view.name in names:
                array = Array.open(self.store / path)
                # An append that was cut short may have lengthened it.
                found[view.name] = ViewArray(view, replace(array, shape=(len(self), array.shape[1])))
        return [found[name] for name in names or found]

    def block(self, rows: slice, views: Sequence[str]) -> Images:
        """These images, with their views in this order."""
        tags = load_tags(self.rows / "tags", rows).take(slice(None))
        return Images.stored(self.arrays(views), rows, tags, Array.open(self.rows / "keys")[rows])

    def images(self, rows: np.ndarray) -> Images:
        """These images, wherever they lie."""
        return Images.stored(self.arrays(), rows, self.tags.take(rows), self.keys[rows])

    def summary(self) -> dict[str, Any]:
        manifest = self.manifest
        return super().summary() | {
            "images": len(self),
            "tagged images": manifest.tagged,
            "distinct tags": manifest.distinct_tags,
            "skipped files": manifest.skipped,
            "kernels": [f"gamma {k.gamma:g}, {k.iterations} iterations" for k in manifest.kernels],
        }


def commit_rows(
    writer: Writer,
    work: Work,
    manifest: CollectionManifest,
    ids: Sequence[str],
    keys: np.ndarray,
    tags: TagLists,
    skipped: dict[str, str],
) -> None:
    """Finish a collection whose histograms are written. Stored kernels go if they no longer fit it."""
    rows = work.data / "rows"
    save(rows / "ids", ids)
    save(rows / "keys", keys)
    save_tags(rows / "tags", tags)
    save(rows / "skipped" / "id", list(skipped))
    save(rows / "skipped" / "reason", list(skipped.values()))
    features = xxh3_128_hexdigest(keys.data)
    identity = fingerprint(
        features,
        tags.digest(),
        [{key: getattr(v, key) for key in ("name", "columns", "signed", "headings")} for v in manifest.views],
    )
    structs.replace(
        manifest,
        rows=rows.inside,
        images=len(ids),
        tagged=int(tags.tagged.sum()),
        distinct_tags=len(tags.vocabulary),
        skipped=len(skipped),
        features=features,
        identity=identity,
        kernels=[k for k in manifest.kernels if k.of == (identity if k.iterations else features)],
    ).commit(writer)


def save_tags(folder: Folder, tags: TagLists) -> None:
    save(folder / "vocabulary", tags.vocabulary)
    save(folder / "indices", tags.incidence.indices)
    save(folder / "indptr", tags.incidence.indptr)
    if tags.captions:
        save(folder / "captions", tags.captions)
    else:  # an interrupted attempt may have had some
        (folder / "captions").remove()


def load_tags(folder: Folder, rows: slice) -> TagLists:
    starts = Array.open(folder / "indptr")[rows.start : rows.stop + 1]
    indices = Array.open(folder / "indices")[starts[0] : starts[-1]]
    captions = Array.open(folder / "captions")[rows].tolist() if "captions" in folder.names() else None
    return TagLists.from_indices(load(folder / "vocabulary").tolist(), indices, starts - starts[0], captions)
