"""A stored collection: each view's histograms, the ids and the tags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct, structs
from xxhash import xxh3_128

from cdk_dask.archive.roots import Root
from cdk_dask.collection.catalogue import whereabouts
from cdk_dask.collection.rows import Rows, TagFacts
from cdk_dask.collection.stored import Manifest, Stored
from cdk_dask.collection.view_rows import Images, ViewArray, reader, region_reader
from cdk_dask.collection.views import CHUNK_ROWS
from cdk_dask.store import Array, Writer, fingerprint, save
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
    prefixes: dict[str, str] = {}  # what starts the ids of each folder that it has ever read
    regions: str | None = None  # the path of the pictures' regions, if they have any
    home: str | None = None  # where the collection was when it read those folders
    catalogue: str | None = None  # the path of what is known of the picture files
    kernels: list[StoredKernel] = []
    # `commit_rows` fills in the rest.
    rows: str = ""  # the path of the ids, keys and tags
    fingerprints: str = "keys"  # their name there; before format 3 they were the keys too
    images: int = 0
    block_rows: int = 0  # the images in a block of tags; in format 1, all are in one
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
        return [
            *super().paths(),
            self.rows,
            *self.arrays,
            *kernels,
            *filter(None, [self.catalogue, self.regions]),
        ]


class Collection(Stored):
    """What `ingest` wrote at `path`. Nothing large is read until it is asked for."""

    kind, manifest_type = "collection", CollectionManifest
    manifest: CollectionManifest

    def __len__(self) -> int:
        return self.manifest.images

    @cached_property
    def rows(self) -> Rows:
        """Reads some images' ids, keys or tags. The four properties below hold those of all."""
        folder = self.store / self.manifest.rows
        ids, keys, prints = (
            Array.open(folder / name) for name in ("ids", "keys", self.manifest.fingerprints)
        )
        return Rows(folder, ids, keys, prints, self.manifest.block_rows or len(self))

    @cached_property
    def ids(self) -> list[str]:
        return list(self.rows)

    @cached_property
    def keys(self) -> np.ndarray:
        """A permanent number for each image, which follows it through moves, edits and `--overwrite`."""
        return self.rows.keys[:]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return self.rows.fingerprints[:]

    @cached_property
    def tags(self) -> TagLists:
        return self.rows.tags_at(slice(None))

    @cached_property
    def picture_folders(self) -> list[Root]:
        """The folders that its pictures were read from, or those that were copied or moved along with it."""
        folders, prefixes = self.manifest.picture_folders, self.manifest.prefixes
        return [Root(whereabouts(self, folder), prefixes.get(folder, "")) for folder in folders]

    @cached_property
    def regions(self) -> Array | None:
        """A row of bytes for each picture."""
        return None if self.manifest.regions is None else Array.open(self.store / self.manifest.regions)

    @property
    def skipped(self) -> pd.DataFrame:
        """The `id` and `reason` of each image file that the last ingest of pictures could not read."""
        import pandas as pd

        return pd.DataFrame(self.rows.skipped().items(), columns=["id", "reason"])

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

    def images(self, rows: slice | np.ndarray, views: Sequence[str] | None = None) -> Images:
        """A range of images, or those with these numbers, with all their `views` or these in this order."""
        arrays, own = self.arrays(views), self.rows
        facts = own.tags_at(rows), own.keys_at(rows), own.fingerprints_at(rows)
        found = Images(
            reader(arrays, rows),
            lambda view: arrays[view].vectors(rows),
            *facts,
            regions=region_reader(self.regions, rows),
        )
        return found.named(lambda: self.rows.ids_at(rows))

    def block(self, rows: slice, views: Sequence[str]) -> Images:
        return self.images(rows, views)

    def summary(self) -> dict[str, Any]:
        manifest = self.manifest
        return super().summary() | {
            "images": len(self),
            "regions": manifest.pixels.regions if manifest.pixels else 0,
            "tagged images": manifest.tagged,
            "distinct tags": manifest.distinct_tags,
            "skipped files": manifest.skipped,
            "kernels": [f"gamma {k.gamma:g}, {k.iterations} iterations" for k in manifest.kernels],
        }


def commit_rows(
    writer: Writer,
    manifest: CollectionManifest,
    rows: Rows,
    tags: Sequence[TagFacts],
    distinct_tags: int,
    skipped: dict[str, str],
) -> None:
    """Finish a collection whose views and `rows` are written. Stored kernels go if they no longer fit it."""
    save(rows.folder / "skipped" / "id", list(skipped))
    save(rows.folder / "skipped" / "reason", list(skipped.values()))
    digest = xxh3_128()
    for block in rows.blocks:
        digest.update(rows.fingerprints[block].data)
    features = digest.hexdigest()
    identity = fingerprint(
        features,
        *(block.digest for block in tags),
        [{key: getattr(v, key) for key in ("name", "columns", "signed", "headings")} for v in manifest.views],
        *([manifest.pixels.regions] if manifest.pixels and manifest.regions else []),
    )
    structs.replace(
        manifest,
        rows=rows.folder.inside,
        fingerprints="fingerprints",
        images=len(rows),
        block_rows=rows.block_rows,
        tagged=sum(block.tagged for block in tags),
        distinct_tags=distinct_tags,
        skipped=len(skipped),
        features=features,
        identity=identity,
        kernels=[k for k in manifest.kernels if k.of == (identity if k.iterations else features)],
    ).commit(writer)
