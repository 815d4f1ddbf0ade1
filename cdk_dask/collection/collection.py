"""A stored collection: each view's histograms, the ids and the tags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from cdk_dask.collection.stored import Stored
from cdk_dask.collection.views import CHUNK_ROWS, Images, Reader
from cdk_dask.store import Array, Folder, Work, Writer, fingerprint, load, save
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd


class Collection(Stored):
    """`Collection(path)` opens what `ingest` wrote. Nothing large is read until it is asked for."""

    kind = "collection"

    def __len__(self) -> int:
        return int(self.contents["images"])

    @cached_property
    def ids(self) -> list[str]:
        return load(self.store / self.contents["rows"] / "ids").tolist()

    @cached_property
    def keys(self) -> np.ndarray:
        return load(self.store / self.contents["rows"] / "keys")

    @cached_property
    def tags(self) -> TagLists:
        return load_tags(self.store / self.contents["rows"] / "tags", slice(0, len(self)))

    @property
    def picture_folders(self) -> list[str]:
        """The folders that its pictures were read from."""
        return self.contents["picture_folders"]

    @property
    def skipped(self) -> pd.DataFrame:
        """The `id` and `reason` of each image file that the last ingest of pictures could not read."""
        import pandas as pd

        return pd.DataFrame(
            {n: load(self.store / self.contents["rows"] / "skipped" / n) for n in ("id", "reason")}
        )

    def features(self, view: str) -> da.Array:
        """One view's histograms, images x bins, each summing to 1."""
        import dask.array as da

        [array] = self.arrays([view])
        unit = next(v.unit for v in self.views if v.name == view)
        return da.from_array(array, (CHUNK_ROWS, -1), fancy=False).astype(np.float32) * np.float32(unit)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({"id": self.ids, "tags": self.tags.to_lists()})

    def arrays(self, names: Sequence[str] | None = None) -> list[Array]:
        """The stored rows of these views, or of all."""
        paths = {view.name: path for view, path in zip(self.views, self.contents["arrays"], strict=True)}
        opened = [Array.open(self.store / paths[name]) for name in names or paths]
        # An append that was cut short may have lengthened an array.
        return [replace(array, shape=(len(self), array.shape[1])) for array in opened]

    def block(self, rows: slice, views: Sequence[str]) -> Images:
        """These images, with their views in this order."""
        folder = self.store / self.contents["rows"]
        tags = load_tags(folder / "tags", rows).take(slice(None))
        return Images(reader(self.arrays(views), rows), tags, Array.open(folder / "keys")[rows])

    def summary(self) -> dict[str, Any]:
        contents = self.contents
        return super().summary() | {
            "images": len(self),
            "tagged images": contents["tagged"],
            "distinct tags": contents["distinct_tags"],
            "skipped files": contents["skipped"],
            "kernels": [f"gamma {k['gamma']:g}, {k['iterations']} iterations" for k in contents["kernels"]],
        }


def commit_rows(
    writer: Writer,
    work: Work,
    contents: dict[str, Any],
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
    identity = fingerprint(features, tags.digest(), contents["views"])
    kernels = [
        kernel
        for kernel in contents.get("kernels", ())
        if kernel["of"] == (identity if kernel["iterations"] else features)
    ]
    counts = {"images": len(ids), "tagged": int(tags.tagged.sum()), "distinct_tags": len(tags.vocabulary)}
    facts = {"features": features, "identity": identity, "skipped": len(skipped), "kernels": kernels}
    commit_collection(writer, contents | counts | facts | {"rows": rows.inside})


def commit_collection(writer: Writer, contents: dict[str, Any]) -> None:
    kernels = [kernel["array"] for kernel in contents["kernels"]]
    codebooks = contents["pixels"]["codebooks"].values() if contents["pixels"] else ()
    writer.commit(contents, [contents["rows"], *contents["arrays"], *kernels, *codebooks])


def reader(arrays: Sequence[Array], rows: slice) -> Reader:
    return lambda view, columns: arrays[view][rows, columns]


def save_tags(folder: Folder, tags: TagLists) -> None:
    save(folder / "vocabulary", tags.vocabulary)
    save(folder / "indices", tags.incidence.indices)
    save(folder / "indptr", tags.incidence.indptr)


def load_tags(folder: Folder, rows: slice) -> TagLists:
    starts = Array.open(folder / "indptr")[rows.start : rows.stop + 1]
    indices = Array.open(folder / "indices")[starts[0] : starts[-1]]
    return TagLists.from_indices(load(folder / "vocabulary").tolist(), indices, starts - starts[0])
