"""The state that the steps of the fold SVMs share, and where their arrays lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS
from cdk_dask.paper.context_kernel import LinkGraph
from cdk_dask.paper.svms.fold_layout import FEW_IMAGES, FoldLayout, Members, arrange
from cdk_dask.paper.svms.kernel_terms import ViewTerm, visual_terms
from cdk_dask.settings import Settings
from cdk_dask.store import Array, Folder, load_sparse
from cdk_dask.training.folds import draw_folds
from cdk_dask.training.labelling import Labelling
from cdk_dask.training.steps import Sizes, Step, Training, on_client

_REFERENCE_BAND = 1280  # references in a chunk: few enough that reading the landmarks does not read them all
_UNCOMPRESSED_VALUES = 10**9  # gathered values up to which disk is cheaper than decompressing


class Context(NamedTuple):
    """What a context head is trained with."""

    gamma: Any  # a number, or "auto" until it is set
    iterations: int


@dataclass(frozen=True)
class MapTerm:
    """A context term of runs 3 and 4: dot products of `P^power F`, where `F` is the landmark map."""

    power: int
    width: int
    weight: float
    head = 1

    @property
    def name(self) -> str:
        return f"map-p{self.power}"

    def against(self, right: np.ndarray, columns: slice) -> Callable[..., object]:
        scaled = right.T * np.float32(self.weight)
        return lambda out, left: np.add(out, left @ scaled, out=out)

    def add_square(self, out: np.ndarray, rows: np.ndarray, columns: slice) -> None:
        out += np.float32(self.weight) * (rows @ rows.T)  # NumPy computes one triangle of this


@dataclass(frozen=True, kw_only=True)
class SvmTraining(Training):
    layout: FoldLayout
    compact: bool  # whether the model keeps tables in place of support images
    view_terms: Sequence[ViewTerm]
    map_terms: Sequence[MapTerm] = ()
    exponential: bool = False
    graphs: tuple[str, ...] = ("tags",)  # their kinds
    contexts: Sequence[Context] = ()
    # Heads x layers of the Gram blocks: each head's kernel. A sweep has a layer for each power of P.
    mix: Sequence[Sequence[float]] = ((1,),)
    linked: int = 0  # images in the graph
    references: int = 0  # a sample of those, which lend their context to untagged images
    landmarks: int = 0  # the first of that sample, which span the map

    @property
    def terms(self) -> list[ViewTerm | MapTerm]:
        return [*self.view_terms, *self.map_terms]

    @property
    def heads(self) -> int:
        return len(self.mix)

    @property
    def layers(self) -> int:
        return len(self.mix[0])

    @property
    def graph_bytes(self) -> int:
        return 60 * self.keyword_uses + 50 * self.images

    @property
    def svms(self) -> int:
        """In one fold."""
        return self.heads * self.concepts

    def members(self) -> Members:
        return Members.load(self.scratch / "members")

    def graph(self) -> LinkGraph:
        return LinkGraph(load_sparse(self.scratch / "receiving"), load_sparse(self.scratch / "sending"))

    def reference_rows(self, view: int) -> Array:
        shape = (self.references, self.views[view].width)
        chunks = (min(shape[0], _REFERENCE_BAND), min(shape[1], CHUNK_COLUMNS))
        return Array.planned(self.data / "references" / f"view-{view}", shape, self.views[view].dtype, chunks)

    def landmark_map(self) -> Array:
        term = self.map_terms[0]
        return self._slabbed(self.scratch / f"map-{term.width}", self.images, term, np.float32)

    def support(self, term: ViewTerm | MapTerm) -> Array:
        """The folds' rows of a term. A model that is not compact keeps those of the views."""
        if isinstance(term, MapTerm):
            return self._slabbed(self.scratch / "support" / term.name, self.layout.gathered, term, np.float32)
        folder = (self.scratch if self.compact else self.data) / "support" / term.name
        dtype = np.uint16 if term.power else self.views[term.view].dtype
        array = self._slabbed(folder, self.layout.gathered, term, dtype)
        # Several stages read them again, so they are compressed only where the room matters.
        roomy = (
            self.compact and self.layout.gathered * sum(t.width for t in self.terms) <= _UNCOMPRESSED_VALUES
        )
        return replace(array, compressed=False) if roomy else array

    def support_bytes(self, terms: Sequence[ViewTerm | MapTerm]) -> int:
        return self.layout.gathered * sum(term.width * self.support(term).dtype.itemsize for term in terms)

    def links(self, term: ViewTerm | MapTerm) -> Array:
        """Hubs x columns: `B' D^-1 P^(power-1) M`, from which any image's row of the term follows."""
        folder = (self.scratch if isinstance(term, MapTerm) else self.data) / "links" / term.name
        return self._slabbed(folder, self.keywords, term, np.float32)

    def _slabbed(self, folder: Folder, rows: int, term: ViewTerm | MapTerm, dtype: object) -> Array:
        columns = self.sizes.columns if isinstance(term, MapTerm) else CHUNK_COLUMNS
        return Array.planned(
            folder, (rows, term.width), dtype, (min(rows, CHUNK_ROWS), min(term.width, columns))
        )


def draw_svm_folds(
    labelling: Labelling, settings: Settings, sizes: Sizes, order: np.ndarray | None = None
) -> tuple[SvmTraining, Step]:
    """The state for SVMs on `K0`, and the step that stores which images each fold learns from, in `order`."""
    names, start = labelling.matcher.names, labelling.start(settings, sizes)
    folds = draw_folds(
        labelling.groups, labelling.labels, names, settings.seed, settings.pool, settings.positives
    )
    layout, members = arrange(folds, sizes.extras)
    members = members if order is None else members.ordered(order)
    # Few support images take less room than tables, and are exact.
    compact = layout.distinct > FEW_IMAGES if settings.compact is None else bool(settings.compact)
    job = SvmTraining(**vars(start), layout=layout, compact=compact, view_terms=visual_terms(start.views))
    return job, on_client("folds", lambda job: members.save(job.scratch / "members"))
