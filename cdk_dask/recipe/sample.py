"""The images that the default recipe learns from, in a collection too large to learn from whole."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs
from xxhash import xxh3_64_intdigest

from cdk_dask import store
from cdk_dask.answers.answers import Answers
from cdk_dask.cluster import Cluster
from cdk_dask.collection.collection import Collection, commit_rows
from cdk_dask.collection.rows import Rows, load_tags, save_tags
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.matching import Concept, Matcher
from cdk_dask.store import Array, Folder, Work, Writer, load, load_sparse, save, save_sparse
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")
LARGEST_WHOLE = 400_000  # a collection of more images is sampled
TYPICAL = 250_000  # images drawn evenly from the tagged ones
# A rare concept keeps about this many positives, or its share of the second number if that is less.
RARE_POSITIVES, ALL_RARE_POSITIVES = 2_000, 150_000


@contextmanager
def draw_sample(
    cluster: Cluster,
    source: Collection,
    concepts: Sequence[Concept],
    answers: Answers,
    seed: int,
    place: Folder,
) -> Iterator[tuple[Collection, np.ndarray]]:
    """A collection at `place`, until the block ends, and which of its images were drawn evenly.

    Whether an image of the `source` is drawn depends on its fingerprint, its `concepts` and the `seed`. One
    that has any of the `answers` always is.
    """
    try:
        with store.writing(place, Collection.kind) as writer:
            cluster.require(place / "zarr.json", source.store / "zarr.json")
            typical = _write(cluster, writer, source, Matcher.from_concepts(concepts), answers, seed)
        log.info("Learning from a sample of %s of the %s images", f"{len(typical):,}", f"{len(source):,}")
        yield Collection(place.root), typical
    finally:
        store.remove_store(place)


def _write(
    cluster: Cluster, writer: Writer, source: Collection, matcher: Matcher, answers: Answers, seed: int
) -> np.ndarray:
    rows = source.rows
    work = writer.begin(source.manifest.identity, matcher.to_json(), answers.digest(), seed)
    positives = np.sum(cluster.run("match tags", _match, rows.blocks, work, work, rows, matcher), axis=0)
    # With too few tags to learn from, the text alone is used, and any images will do.
    tagged = source.manifest.tagged if source.manifest.tagged > 1 else 0
    wanted = min(RARE_POSITIVES, ALL_RARE_POSITIVES / len(positives))
    answered = np.array([each.key for each in answers.all], np.uint64)
    rate = TYPICAL / (tagged or len(source))
    draw = _Draw(seed, rate, wanted / np.maximum(positives, 1), answered, not tagged)
    cluster.run("draw sample", draw.from_block, rows.blocks, work, work, rows)

    folders = [_folder(work, block) for block in rows.blocks]
    drawn, typical, ids = (np.concatenate([load(each / name) for each in folders]) for name in _DRAWN)
    copies = []
    for number, view in enumerate(source.arrays()):
        shape = (len(drawn), view.stored.shape[1])
        copy = replace(view.stored, folder=work.data / f"view-{number}", shape=shape)
        copies.append((view.stored, copy.declare()))
    arrays, regions = [copy.folder.inside for _, copy in copies], None
    if stored := source.regions:
        copy = replace(stored, folder=work.data / "regions", shape=(len(drawn), stored.shape[1]))
        copies.append((stored, copy.declare()))
        regions = copy.folder.inside
    bands = [(band, drawn[band]) for band in spans(len(drawn), CHUNK_ROWS)]
    cluster.run("copy sample", _copy, bands, work, copies)
    pixels = source.manifest.pixels and source.manifest.pixels.with_codebooks(source.codebooks, work.data)
    manifest = structs.replace(
        source.manifest, arrays=arrays, regions=regions, pixels=pixels, catalogue=None, kernels=[]
    )
    tags = TagLists.stack([load_tags(each / "tags") for each in folders])
    sample = Rows.planned(work.data / "rows", len(drawn))
    sample.keys[:] = rows.keys_at(drawn)
    facts = [sample.write(b, [*ids[b]], rows.fingerprints_at(drawn[b]), tags.take(b)) for b in sample.blocks]
    commit_rows(writer, manifest, sample, facts, len(tags.vocabulary), {})
    return typical


def _folder(work: Work, block: slice) -> Folder:
    return work.scratch / f"block-{block.start}"


def _match(work: Work, rows: Rows, matcher: Matcher, block: slice) -> list[int]:
    labels = matcher.match(rows.tags_at(block))
    save_sparse(_folder(work, block) / "labels", labels)
    return np.bincount(labels.indices, minlength=labels.shape[1]).tolist()


_DRAWN = ("rows", "typical", "ids")


@dataclass(frozen=True)
class _Draw:
    """An image is drawn if its lot, from 0 to 1, is below `rate` or the rate of one of its concepts."""

    seed: int
    rate: float
    concept_rates: np.ndarray
    answered: np.ndarray
    untagged_too: bool

    def from_block(self, work: Work, rows: Rows, block: slice) -> None:
        folder, keys, tags = _folder(work, block), rows.keys[block], rows.tags_at(block)
        # A fingerprint is a digest already. Multiplying by an odd number gives each seed an order of its own.
        lots = rows.fingerprints[block] * np.uint64(xxh3_64_intdigest(str(self.seed).encode()) | 1) / 2.0**64
        typical = (lots < self.rate) & (tags.tagged | self.untagged_too)
        is_drawn = typical | np.isin(keys, self.answered)
        image, concept = load_sparse(folder / "labels").nonzero()
        is_drawn[image[lots[image] < self.concept_rates[concept]]] = True
        drawn = np.flatnonzero(is_drawn)
        parts: list[Any] = [block.start + drawn, typical[drawn], rows.ids[block][drawn]]
        for name, values in zip(_DRAWN, parts, strict=True):
            save(folder / name, values)
        save_tags(folder / "tags", tags.take(drawn))


def _copy(copies: list[tuple[Array, Array]], item: tuple[slice, np.ndarray]) -> None:
    band, rows = item
    for source, target in copies:
        for columns in spans(target.shape[1], target.chunks[1]):
            target[band, columns] = source.take(rows, columns)
