"""Pictures to raw views, on the workers: codebooks from a sample, then descriptors in batches."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask import descriptors
from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.identity import load_with_look
from cdk_dask.archive.photo_text import PhotoText, photo_text
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, batches
from cdk_dask.collection.inputs import model_address
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.choice import choose_views
from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.features import FeatureSource
from cdk_dask.readers.sources import reaching
from cdk_dask.store import Array, Folder, Work, fingerprint, load, save
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    from cdk_dask.cluster import Cluster

EMBEDDING = "embedding"
_BATCH = "batch-"  # starts the name of a described batch, and of its record
log = logging.getLogger("cdk_dask")


@dataclass(frozen=True)
class Described:
    """The pictures that could be read, in order, and why the others could not."""

    ids: list[str]
    skipped: dict[str, str]
    views: dict[str, Any]
    looks: list[str]


def new_pixels(views: str | Sequence[str] | None, embed: str | None) -> Pixels:
    names, model = choose_views(views, embed)
    if model is None:
        return Pixels(names, None, descriptors.VERSION)
    return Pixels(names, model_address(model), descriptors.VERSION, weights=embedding.weights_digest(model))


def pixels_of(stored: Stored) -> Pixels:
    pixels = stored.manifest.pixels
    if pixels is None:
        raise InputError(f"{stored.store} was made from feature files, so it takes --features, not --images")
    if pixels.version != descriptors.VERSION:
        raise InputError(f"{stored.store} describes pictures in another way than this cdk-dask; upgrade it")
    return pixels


def own_tags(folder: str, photos: Sequence[PhotoFile]) -> TagLists:
    """People's keywords and captions in these `photos` of the `folder`, and in their sidecars."""
    with reaching(folder, failure=StoreError):
        return _as_tags([photo_text(folder, photo) for photo in photos])


def scan_on(
    cluster: Cluster,
    work: Work,
    folder: str,
    photos: list[PhotoFile],
    with_tags: bool,
    skipped: dict[str, str],
) -> tuple[list[str], TagLists]:
    """Each photo's digest and, `with_tags`, its own tags. One that cannot be opened is added to `skipped`."""
    items = batches(photos, int(np.clip(len(photos) // 8, 32, 512)))
    results = cluster.run("read picture files", _scan_batch, items, work, folder, with_tags) if photos else []
    rows = [row for result in results for row in result]
    skipped |= {photo.id: reason for photo, (_, reason, _) in zip(photos, rows, strict=True) if reason}
    return [digest for digest, _, _ in rows], _as_tags([PhotoText(*text) for _, _, text in rows])


def looks_on(cluster: Cluster, work: Work, folder: str, wanted: Mapping[str, PhotoFile]) -> dict[str, str]:
    """The looks of pictures that were described earlier, by their digests."""
    items = batches(list(wanted.values()), 64)
    results = cluster.run("look at pictures", _look, items, work.part(list(wanted)), folder) if items else []
    found = {name: look for result in results for name, look in result.items()}
    return {digest: found.get(photo.id, "") for digest, photo in wanted.items()}


def _look(folder: str, photos: list[PhotoFile]) -> dict[str, str]:
    return {name: look for name, (_, look) in _readable(folder, photos, {})}


def learn_codebooks(
    cluster: Cluster, work: Work, folder: str, photos: Sequence[PhotoFile], pixels: Pixels
) -> dict[str, np.ndarray]:
    """Once for the `work`, since what it has described depends on them."""
    views = [view for view in pixels.views if descriptors.needs_codebook(view)]
    order = np.random.default_rng(0).permutation(len(photos))[: 4 * descriptors.CODEBOOK_IMAGES]
    sample = [photos[row] for row in order]
    work.once(
        "codebooks", lambda: cluster.run("codebooks", _learn, views, work, work.scratch, folder, sample)
    )
    return {view: load(work.scratch / "codebooks" / view) for view in views}


def describe(folder: str, photos: Sequence[PhotoFile], pixels: Pixels, codebooks: Mapping) -> Described:
    """In this process. The views are arrays."""
    skipped: dict[str, str] = {}
    loaded = dict(_readable(folder, photos, skipped))
    pictures, looks = [each[0] for each in loaded.values()], [each[1] for each in loaded.values()]
    views = descriptors.describe(pictures, pixels.views, codebooks) if pictures else {}
    if pictures and pixels.embed:
        views[EMBEDDING] = embedding.embed(
            pixels.embed, pictures, pixels.weights, format_1=pixels.weights is None
        )
    return Described(list(loaded), skipped, views, looks)


def describe_on(
    cluster: Cluster, work: Work, folder: str, wanted: Mapping[str, PhotoFile], pixels: Pixels
) -> Described:
    """On the cluster, with the codebooks that `pixels` names in `work`'s store. The views are sources.

    `wanted` maps digests to photos, and the result has digests for ids. It also holds all that an interrupted
    attempt at this `work` described, whatever those files were called, and none of that is described again.
    """
    earlier = sorted(name for name in work.finished() if name.startswith(_BATCH))
    results = [kept[0] for name in earlier if (kept := work.recall(name))]
    done = {digest for result in results for digest in result["digests"]}
    left = {photo: digest for digest, photo in wanted.items() if digest not in done}
    if done:
        log.info("Resuming: %s pictures were described already", f"{len(done):,}")
    size = int(np.clip(len(wanted) // 32, *((4, 32) if pixels.embed else (16, 128))))
    items = [{left[photo]: photo for photo in batch} for batch in batches(list(left), size)]
    if items:
        part = work.part(list(left.values()), size)
        results += cluster.run("describe pictures", _describe_batch, items, part, work, folder, pixels)
    skipped = {digest: reason for result in results for digest, reason in result.get("skipped", {}).items()}
    # In an order that an interruption does not change, and that follows the files' own.
    results = sorted(
        (each for each in results if each["digests"]), key=lambda each: (each["first"], each["name"])
    )
    counts, names = np.array([len(each["digests"]) for each in results]), [each["name"] for each in results]
    views = {
        view: _Batches(file=None, rows=int(counts.sum()), width=width, seekable=True, counts=counts,
                       names=names, folder=work.scratch / "described" / view)
        for view, width in (results[0]["widths"] if results else {}).items()
    }  # fmt: skip
    digests, looks = ([each for result in results for each in result[name]] for name in ("digests", "looks"))
    return Described(digests, skipped, views, looks)


def any_described(work: Work) -> bool:
    return any(name.startswith(_BATCH) for name in work.finished())


def report_skipped(skipped: Mapping[str, str], readable: int, folder: str, allow_none: bool = False) -> None:
    if not (readable or allow_none):
        name, reason = next(iter(skipped.items()))
        raise InputError(f"{folder}: none of its {len(skipped):,} images can be read; {name}: {reason}")
    for name, reason in skipped.items():
        log.warning("Skipped %s: %s", name, reason)
    if skipped:
        log.warning(
            "Skipped %s of %s images as unreadable", f"{len(skipped):,}", f"{len(skipped) + readable:,}"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class _Batches(FeatureSource):
    """One view of the described batches, end to end."""

    folder: Folder
    names: list[str] = field(repr=False)
    counts: np.ndarray = field(repr=False)

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        ends = np.cumsum(self.counts)
        starts = ends - self.counts
        for low in range(start, stop, size):
            high = min(low + size, stop)
            met = np.flatnonzero((ends > low) & (starts < high) & (self.counts > 0))
            yield np.vstack(
                [
                    Array.open(self.folder / self.names[n])[max(0, low - starts[n]) : high - starts[n]]
                    for n in met
                ]
            )


def _as_tags(texts: Sequence[PhotoText]) -> TagLists:
    return TagLists.from_lists([text.tags for text in texts], [text.caption for text in texts])


def _readable(
    folder: str, photos: Sequence[PhotoFile], skipped: dict[str, str]
) -> Iterator[tuple[str, tuple[np.ndarray, str]]]:
    for photo in photos:
        try:
            with reaching(f"{folder}/{photo.id}", failure=StoreError):  # not the input's fault: it may resume
                yield photo.id, load_with_look(folder, photo, descriptors.LONGEST)
        except UnreadableImage as error:
            skipped[photo.id] = str(error)


def _scan_batch(folder: str, with_tags: bool, photos: list[PhotoFile]) -> list[tuple[str, str, PhotoText]]:
    """For each photo: its digest, why it cannot be opened, and its text."""
    rows, no_text = [], PhotoText([], "")
    for photo in photos:
        try:
            with reaching(f"{folder}/{photo.id}", failure=StoreError):
                rows.append(
                    (picture_digest(folder, photo), "", photo_text(folder, photo) if with_tags else no_text)
                )
        except UnreadableImage as error:
            rows.append(("", str(error), no_text))
    return rows


def _learn(scratch: Folder, folder: str, sample: Sequence[PhotoFile], view: str) -> None:
    pictures = [
        picture for _, (picture, _) in islice(_readable(folder, sample, {}), descriptors.CODEBOOK_IMAGES)
    ]
    blank = [np.zeros((1, 1, 3), np.uint8)]  # if none can be read, describing them says why
    save(scratch / "codebooks" / view, descriptors.learn_codebook(view, pictures or blank, 0))


def _describe_batch(work: Work, folder: str, pixels: Pixels, batch: dict[str, PhotoFile]) -> Any:
    codebooks = {view: load(Folder(work.data.root, path)) for view, path in pixels.codebooks.items()}
    found = describe(folder, list(batch.values()), pixels, codebooks)
    skipped = {
        digest: found.skipped[photo.id] for digest, photo in batch.items() if photo.id in found.skipped
    }
    digests = [digest for digest in batch if digest not in skipped]
    name, widths = _BATCH + fingerprint(digests), {view: rows.shape[1] for view, rows in found.views.items()}
    for view, rows in found.views.items():
        save(work.scratch / "described" / view / name, rows)
    result = {
        "name": name,
        "first": found.ids[:1],
        "digests": digests,
        "looks": found.looks,
        "widths": widths,
    }
    if digests:
        work.record(name, result)
    return result | {"skipped": skipped}
