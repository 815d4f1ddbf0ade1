"""The graphs that can give runs 3 to 6 their context, and how an image, new or not, enters each.

Images are linked through hubs, as they are through keywords in the tag graph. So a graph takes room in
proportion to its images, however large a group is, and a new image needs only its own row of hubs.
"""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import View, spans
from cdk_dask.store import Folder, load, load_sparse, save, save_sparse

_NEAREST = 4  # anchors that an image is linked to


@dataclass(frozen=True)
class Graph:
    """What the `names` and the rows of `table` are depends on its `kind`.

    "tags": there are none, since its hubs are the model's keywords.
    "pairs", "groups": ids, and their weights to the hubs, which are those ids again or the groups.
    "folder": the folders, each of which is a hub.
    "nearest": the ids and vectors of the anchors, a sample of images that are the hubs.
    """

    kind: str
    names: Sequence[str] = ()
    table: sparse.csr_array = field(default_factory=lambda: sparse.csr_array((0, 0), dtype=np.float32))

    def links(self, images: Images, views: Sequence[View]) -> sparse.csr_array:
        """These `images` x its hubs."""
        count = len(images.keys)
        if self.kind == "nearest":
            vectors, anchors = embedded(images, views), self.table.toarray().T
            hubs = np.empty((count, min(_NEAREST, len(self.names))), int)
            for band in spans(count, 512):
                hubs[band] = np.argpartition(-vectors[band] @ anchors, hubs.shape[1] - 1)[:, :_NEAREST]
            return picking(np.where(vectors.any(axis=1, keepdims=True), hubs, -1), len(self.names))
        if self.kind == "folder":
            rows = [self._rows.get(posixpath.dirname(name), -1) for name in images.ids()]
        else:  # a table may leave out the pictures' extensions
            rows = [
                self._rows.get(name, self._rows.get(posixpath.splitext(name)[0], -1)) for name in images.ids()
            ]
        chosen = picking(np.array(rows or [-1] * count, int)[:, None], len(self.names))
        return chosen if self.kind == "folder" else chosen @ self.table

    def save(self, folder: Folder) -> None:
        save(folder / "names", self.names)
        save_sparse(folder / "table", self.table)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}


def load_graphs(folder: Folder, kinds: Sequence[str]) -> list[Graph]:
    """From the `folder` of a set of concepts."""
    places = [(kind, folder / "graphs" / str(number)) for number, kind in enumerate(kinds)]
    return [
        Graph(kind) if kind == "tags" else Graph(kind, load(at / "names").tolist(), load_sparse(at / "table"))
        for kind, at in places
    ]


def embedded(images: Images, views: Sequence[View]) -> np.ndarray:
    """The images' embeddings side by side, or all their views if there is no embedding."""
    chosen = [number for number, view in enumerate(views) if view.signed] or range(len(views))
    return np.hstack([images.vectors(number) for number in chosen])


def picking(columns: np.ndarray, width: int) -> sparse.csr_array:
    """A matrix with ones in each row's `columns`. A column of -1 stands for none."""
    rows, places = np.nonzero(columns >= 0)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (rows, columns[rows, places])), shape=(len(columns), width))
