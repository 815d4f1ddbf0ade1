"""The graph of runs 3 to 6: the user's choice of graphs, joined into one over the training images."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_128_hexdigest

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.errors import InputError
from cdk_dask.paper.context_kernel import LinkGraph
from cdk_dask.paper.graphs import Graph, embedded, load_graphs, picking
from cdk_dask.settings import Settings
from cdk_dask.store import fingerprint, save, save_sparse
from cdk_dask.training.labelling import Labelling
from cdk_dask.training.steps import Training

if TYPE_CHECKING:
    from cdk_dask.model.model import Model

log = logging.getLogger("cdk_dask")
TAG_GRAPH = (Graph("tags"),)
_LINK_BYTES = 10**9  # what the keywords x bins tables of runs 5 and 6 may take by default
_MOST_ANCHORS, _IMAGES_AN_ANCHOR = 4096, 4  # the hubs of the graph "nearest", and how many images share one


@dataclass(frozen=True)
class Linking:
    """`W = receiving sending'`. Both are images x hubs: the labelling's keywords, then the `others`."""

    labelling: Labelling
    graphs: Sequence[Graph]
    others: np.ndarray  # which of the graphs' hubs, side by side, link anything
    receiving: sparse.csr_array
    sending: sparse.csr_array

    @property
    def has_context(self) -> np.ndarray:
        return np.diff(self.receiving.indptr) > 0

    @property
    def linked(self) -> np.ndarray:
        """The images that get context or give it."""
        return np.flatnonzero(self.has_context | (np.diff(self.sending.indptr) > 0))

    def strengths(self) -> np.ndarray:
        """Each image's row sum in `P` times that in `P^2`."""
        graph = LinkGraph(self.receiving, self.sending)
        first = graph.propagate(np.ones((self.receiving.shape[0], 1), np.float32))
        return (first * graph.propagate(first))[:, 0]

    def save(self, job: Training) -> None:
        save_sparse(job.scratch / "receiving", self.receiving)
        save_sparse(job.scratch / "sending", self.sending)
        save(job.data / "graphs" / "hubs", self.others)
        for number, graph in enumerate(self.graphs):
            if graph.kind != "tags":
                graph.save(job.data / "graphs" / str(number))


def chosen_graphs(
    given: Any, source: Collection, settings: Settings, base: Model | None = None
) -> list[Graph]:
    """What `--graph` names: one graph or a list. Concepts that join the model `base` keep its graphs."""
    if given is None:
        svms = base and base.svms
        return load_graphs(base.sets[0].arrays.folder, svms.graphs) if base and svms else list(TAG_GRAPH)
    if (settings.run or 0) < 3:
        raise InputError("--graph has an effect only on --run 3 to 6; leave it out")
    graphs = [_named(each, source) for each in (given if isinstance(given, list | tuple) else [given])]
    if base and base.svms and base.svms.graphs != tuple(graph.kind for graph in graphs):
        kinds = " + ".join(base.svms.graphs)
        raise InputError(f"{base.store} was trained with the graph {kinds}; leave out --graph")
    return graphs


def graphs_digest(graphs: Sequence[Graph]) -> str:
    arrays = (getattr(graph.table, part) for graph in graphs for part in ("data", "indices", "indptr"))
    return fingerprint([(graph.kind, graph.names) for graph in graphs], list(map(xxh3_128_hexdigest, arrays)))


def most_keywords(labelling: Labelling, settings: Settings) -> int:
    """How many of the commonest keywords the tag graph keeps."""
    most, every = settings.max_keywords, len(labelling.keywords.vocabulary)
    if most is None and settings.run in (5, 6):
        bins = sum(view.width for view in labelling.source.views)
        most = max(1000, _LINK_BYTES // (4 * bins * settings.iterations))
    return min(most or every, every)


def link(labelling: Labelling, settings: Settings, graphs: Sequence[Graph]) -> Linking:
    """Each graph gets the same total weight. Hubs through which nothing comes are dropped."""
    source, every = labelling.source, len(labelling.keywords.vocabulary)
    most = most_keywords(labelling, settings) if any(graph.kind == "tags" for graph in graphs) else 0
    if 0 < most < every:
        message = "The context uses the %s commonest of %s keywords; --max-keywords sets how many"
        log.info(message, f"{most:,}", f"{every:,}")
    words = np.sort(np.argsort(-labelling.keyword_uses, kind="stable")[:most])
    graphs = [_fitted(graph, source, settings.seed) for graph in graphs]
    incidence = labelling.keywords.incidence[:, words].astype(np.float32)
    sides = [(incidence, incidence), *(_sides(graph, source) for graph in graphs if graph.kind != "tags")]
    totals = [LinkGraph(*pair).degrees.sum() for pair in sides]
    if not any(totals) and len(sides) > 1:
        raise InputError(f"--graph links no two images of {source.store}")
    scaled = [
        pair[1] * np.float32(total and max(totals) / total) for pair, total in zip(sides, totals, strict=True)
    ]
    receiving, sending = (sparse.hstack(side, format="csr") for side in ([pair[0] for pair in sides], scaled))
    hubs = np.flatnonzero(LinkGraph(receiving, sending).collect([np.ones((len(source), 1))]) > 0)
    kept = labelling.keeping(words[hubs[hubs < most]])
    receiving, sending = (side[:, hubs].sorted_indices() for side in (receiving, sending))
    return Linking(kept, graphs, hubs[hubs >= most] - most, receiving, sending)


def _named(given: Any, source: Collection) -> Graph:
    from cdk_dask.readers.graph_file import read_graph  # it imports pandas, which is slow

    if isinstance(given, str) and given in ("tags", "folder", "nearest"):
        return Graph(given)
    if isinstance(given, str) and given == "time":
        raise InputError("for pictures that are close in time, give --graph a table with the columns id,time")
    return Graph(*read_graph(given, source.ids))


def _fitted(graph: Graph, source: Collection, seed: int) -> Graph:
    """A ready-made graph takes its hubs from the collection."""
    if graph.kind == "folder":
        return replace(graph, names=sorted(set(map(posixpath.dirname, source.ids))))
    if graph.kind == "nearest":
        count = min(-(-len(source) // _IMAGES_AN_ANCHOR), _MOST_ANCHORS)
        anchors = source.images(np.random.default_rng([seed, 5]).choice(len(source), count, replace=False))
        return replace(graph, names=anchors.ids(), table=sparse.csr_array(embedded(anchors, source.views)))
    return graph


def _sides(graph: Graph, source: Collection) -> tuple[sparse.csr_array, sparse.csr_array]:
    blocks = (source.block(rows, []) for rows in spans(len(source), 4 * CHUNK_ROWS))
    receiving = sparse.vstack([graph.links(block, source.views) for block in blocks], format="csr")
    if graph.kind != "pairs":
        return receiving, receiving
    rows = {name: row for row, name in enumerate(graph.names)}  # each image sends to the hub of its own name
    return receiving, picking(np.array([[rows.get(name, -1)] for name in source.ids]), len(rows))
