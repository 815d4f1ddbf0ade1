"""Pictures to raw views, on the workers: codebooks from a sample, then descriptors in batches."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask import descriptors
from cdk_dask.collection.inputs import model_address
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.collection.views import spans
from cdk_dask.descriptors import embedding
from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.features import FeatureSource
from cdk_dask.readers.photos import UnreadableImage, load_image
from cdk_dask.readers.photos_keywords import embedded_keywords
from cdk_dask.readers.sources import reaching
from cdk_dask.store import Array, Folder, Work, load, save
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    from cdk_dask.cluster import Cluster

EMBEDDING = "embedding"
log = logging.getLogger("cdk_dask")


@dataclass(frozen=True)
class Described:
    """The pictures that could be read, in order, and why the others could not."""

    ids: list[str]
    keywords: list[list[str]]
    skipped: dict[str, str]
    views: dict[str, Any]

    def tags(self, listed: Sequence[str], given: TagLists) -> TagLists:
        """The files' own keywords if they were read, or else `given`, which has a row for all `listed`."""
        if self.keywords:
            return TagLists.from_lists(self.keywords)
        return given.take(np.flatnonzero([name not in self.skipped for name in listed]))


def new_pixels(views: str | Sequence[str] | None, embed: str | None) -> Pixels:
    if isinstance(views, str):
        views = {"all": descriptors.ALL_VIEWS, "none": ()}.get(views, views.replace(",", " ").split())
    names = list(dict.fromkeys(descriptors.DEFAULT_VIEWS if views is None else views))
    for name in names:
        descriptors.needs_codebook(name)  # refuses an unknown name
    if not (names or embed):
        raise InputError("with no views, give --embed")
    embed = embed and model_address(embed)
    return Pixels(
        names, embed, descriptors.VERSION, weights=embedding.weights_digest(embed) if embed else None
    )


def pixels_of(stored: Stored) -> Pixels:
    pixels = stored.manifest.pixels
    if pixels is None:
        raise InputError(f"{stored.store} was made from feature files, so it takes --features, not --images")
    if pixels.version != descriptors.VERSION:
        raise InputError(f"{stored.store} describes pictures in another way than this cdk-dask; upgrade it")
    return pixels


def learn_codebooks(
    cluster: Cluster, work: Work, folder: str, ids: Sequence[str], pixels: Pixels
) -> dict[str, np.ndarray]:
    views = [view for view in pixels.views if descriptors.needs_codebook(view)]
    order = np.random.default_rng(0).permutation(len(ids))[: 4 * descriptors.CODEBOOK_IMAGES]
    cluster.run("codebooks", _learn, views, work, work.scratch, folder, [ids[row] for row in order])
    return {view: load(work.scratch / "codebooks" / view) for view in views}


def describe(
    folder: str, ids: Sequence[str], pixels: Pixels, codebooks: Mapping, keywords: bool
) -> Described:
    """In this process. The views are arrays. `keywords` asks for those in the files and their sidecars."""
    skipped: dict[str, str] = {}
    loaded = dict(_readable(folder, ids, skipped))
    with reaching(folder, failure=StoreError):
        own = [embedded_keywords(folder, name) for name in loaded] if keywords else []
    pictures = list(loaded.values())
    views = descriptors.describe(pictures, pixels.views, codebooks) if pictures else {}
    if pictures and pixels.embed:
        views[EMBEDDING] = embedding.embed(pixels.embed, pictures, pixels.weights)
    return Described(list(loaded), own, skipped, views)


def describe_on(
    cluster: Cluster, work: Work, folder: str, ids: Sequence[str], pixels: Pixels, keywords: bool
) -> Described:
    """On the cluster, with the codebooks that `pixels` names in `work`'s store. The views are sources."""
    size = int(np.clip(len(ids) // 32, 16, 128))
    batches = [(number, ids[span]) for number, span in enumerate(spans(len(ids), size))]
    shared = (work.scratch, folder, pixels, keywords)
    results = cluster.run("describe pictures", _describe_batch, batches, work, *shared)
    counts = np.array([len(result["ids"]) for result in results])
    widths: dict[str, int] = next((result["widths"] for result in results if result["ids"]), {})
    views = {
        view: _Batches(file=None, rows=int(counts.sum()), width=width, seekable=True, counts=counts,
                       folder=work.scratch / "described" / view)
        for view, width in widths.items()
    }  # fmt: skip
    return Described(
        [name for result in results for name in result["ids"]],
        [own for result in results for own in result["keywords"]],
        {name: reason for result in results for name, reason in result["skipped"].items()},
        views,
    )


def report_skipped(described: Described, folder: str, allow_none: bool = False) -> None:
    if not (described.ids or allow_none):
        name, reason = next(iter(described.skipped.items()))
        raise InputError(
            f"{folder}: none of its {len(described.skipped):,} images can be read; {name}: {reason}"
        )
    for name, reason in described.skipped.items():
        log.warning("Skipped %s: %s", name, reason)
    if described.skipped:
        total = len(described.skipped) + len(described.ids)
        log.warning("Skipped %s of %s images as unreadable", f"{len(described.skipped):,}", f"{total:,}")


@dataclass(frozen=True, kw_only=True, eq=False)
class _Batches(FeatureSource):
    """One view of the described batches, end to end."""

    folder: Folder
    counts: np.ndarray = field(repr=False)

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        ends = np.cumsum(self.counts)
        starts = ends - self.counts
        for low in range(start, stop, size):
            high = min(low + size, stop)
            met = np.flatnonzero((ends > low) & (starts < high) & (self.counts > 0))
            yield np.vstack(
                [Array.open(self.folder / str(n))[max(0, low - starts[n]) : high - starts[n]] for n in met]
            )


def _readable(folder: str, ids: Sequence[str], skipped: dict[str, str]) -> Iterator[tuple[str, np.ndarray]]:
    for name in ids:
        try:
            with reaching(f"{folder}/{name}", failure=StoreError):  # not the input's fault: it may resume
                yield name, load_image(folder, name, descriptors.LONGEST)
        except UnreadableImage as error:
            skipped[name] = str(error)


def _learn(scratch: Folder, folder: str, sample: Sequence[str], view: str) -> None:
    pictures = [picture for _, picture in islice(_readable(folder, sample, {}), descriptors.CODEBOOK_IMAGES)]
    blank = [np.zeros((1, 1, 3), np.uint8)]  # if none can be read, describing them says why
    save(scratch / "codebooks" / view, descriptors.learn_codebook(view, pictures or blank, 0))


def _describe_batch(
    scratch: Folder, folder: str, pixels: Pixels, keywords: bool, batch: tuple[int, list[str]]
) -> Any:
    codebooks = {view: load(Folder(scratch.root, path)) for view, path in pixels.codebooks.items()}
    found = describe(folder, batch[1], pixels, codebooks, keywords)
    for view, rows in found.views.items():
        save(scratch / "described" / view / str(batch[0]), rows)
    widths = {view: rows.shape[1] for view, rows in found.views.items()}
    return {"ids": found.ids, "keywords": found.keywords, "skipped": found.skipped, "widths": widths}
