"""Writing raw views into a collection's chunked arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, NegativeValue, View, row_digests, spans
from cdk_dask.readers.features import FeatureSource
from cdk_dask.store import Array, Folder, Work, load, save

if TYPE_CHECKING:
    from cdk_dask.cluster import Cluster
    from cdk_dask.collection.inputs import Inputs
    from cdk_dask.collection.stored import Stored

_RAW_VALUES = 1 << 20  # read at a time


@dataclass(frozen=True)
class ViewCopy:
    """`source` goes to the rows of `array` from `first` on. If `may_split`, the view may yet prove signed."""

    source: FeatureSource
    view: View
    folder: Folder
    first: int = 0
    may_split: bool = False

    @property
    def array(self) -> Array:
        view = self.view
        shape = (self.first + self.source.rows, view.columns if view.vectors else view.width)
        return Array.planned(
            self.folder,
            shape,
            np.float32 if view.vectors else view.dtype,
            (CHUNK_ROWS, min(CHUNK_COLUMNS, shape[1])),
        )

    def chunk_rows(self) -> list[slice]:
        """The new rows, cut at the chunks' edges."""
        bands = spans(self.first + self.source.rows, CHUNK_ROWS)
        return [slice(max(band.start, self.first), band.stop) for band in bands if band.stop > self.first]


def planned_copies(inputs: Inputs, template: Stored | None, folder: Folder) -> list[ViewCopy]:
    """A copy of each view of the `inputs` into a new array in `folder`. A `template` fixes the views."""
    if template is None:
        views, sources = list(map(inputs.new_view, inputs.features)), list(inputs.features.values())
    else:
        views, sources = template.views, inputs.sources_for(template.views, str(template.store))
    return [
        ViewCopy(source, view, folder / f"view-{n}", may_split=template is None)
        for n, (source, view) in enumerate(zip(sources, views, strict=True))
    ]


def write_views(cluster: Cluster, work: Work, copies: Sequence[ViewCopy]) -> list[ViewCopy]:
    """Returns the copies as they were finally made."""
    copies = list(copies)
    pending = list(range(len(copies)))
    for stage in ("read features", "read signed features"):
        items = [(n, copies[n], bands) for n in pending for bands in _task_bands(copies[n])]
        items.sort(key=lambda item: -len(item[2]) * item[1].view.width)  # the longest first
        fitted = cluster.run(stage, _write_bands, items, work, work)
        pending = sorted({item[0] for item, fits in zip(items, fitted, strict=True) if not fits})
        for n in pending:
            signed = replace(copies[n].view, signed=True, vectors=True)
            folder = Folder(copies[n].folder.root, f"{copies[n].folder.inside}-signed")
            copies[n].folder.remove()
            copies[n] = replace(copies[n], view=signed, folder=folder)
    for copy in copies:
        copy.array.declare()
    return copies


def read_digests(work: Work, copies: Sequence[ViewCopy], rows: slice = slice(None)) -> list[np.ndarray]:
    """For each of the written `copies`, a digest of each new row, or of these `rows` among them."""
    bands = copies[0].chunk_rows()
    start, stop, _ = rows.indices(bands[-1].stop)
    bands = [band for band in bands if band.start < stop and band.stop > start]
    cut = slice(max(start - bands[0].start, 0), stop - bands[0].start)
    places = ([_digests(work, copy, band) for band in bands] for copy in copies)
    return [np.concatenate(work.scratch.each(load, each))[cut] for each in places]


def _task_bands(copy: ViewCopy) -> list[list[slice]]:
    bands = copy.chunk_rows()
    source = copy.source
    per_task = max(1, 4096 // copy.view.width) if source.seekable else -(-source.longest_stream // CHUNK_ROWS)
    return [bands[span] for span in spans(len(bands), per_task)]


def _digests(work: Work, copy: ViewCopy, band: slice) -> Folder:
    return work.scratch / "digests" / copy.folder.inside.rpartition("/")[2] / str(band.start)


def _write_bands(work: Work, item: tuple[int, ViewCopy, list[slice]]) -> bool:
    """False if the view proves signed."""
    _, copy, bands = item
    source, view, array = copy.source, copy.view, copy.array
    size = max(1, _RAW_VALUES // view.columns)
    blocks = source.blocks(size, bands[0].start - copy.first, bands[-1].stop - copy.first)
    histograms = np.empty((min(CHUNK_ROWS, array.shape[0]), view.width), view.dtype)
    chunk = np.empty((len(histograms), view.columns), np.float32) if view.vectors else histograms
    raw = np.empty((0, 0))
    for band in bands:
        top = band.start - band.start % CHUNK_ROWS
        chunk[: band.start - top] = array[top : band.start]  # an append completes the last chunk
        row = band.start
        while row < band.stop:
            raw = raw if len(raw) else next(blocks)
            piece, raw = raw[: band.stop - row], raw[band.stop - row :]
            place = slice(row - top, row - top + len(piece))
            try:
                view.encode(piece, view.label(source), row - copy.first, histograms[place])
            except NegativeValue:
                if copy.may_split:
                    return False
                raise
            if view.vectors:
                chunk[place] = piece
            row += len(piece)
        array[top : band.stop] = chunk[: band.stop - top]
        # Of the histograms, so that an image has one key however it is stored.
        save(_digests(work, copy, band), row_digests(histograms[band.start - top : band.stop - top]))
    return True
