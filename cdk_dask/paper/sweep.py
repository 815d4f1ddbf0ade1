"""`sweep`: many of the paper's runs, gammas and iteration counts, measured side by side."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.answers.answers import Answers
from cdk_dask.api.evaluate import evaluate
from cdk_dask.cluster import check_keywords, connect
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.screening import screen_features
from cdk_dask.display import as_html, as_text
from cdk_dask.errors import InputError
from cdk_dask.paper.linking import chosen_graphs
from cdk_dask.paper.sweep_plot import MEASURES, gamma_curves
from cdk_dask.paper.sweeping import swept_scores
from cdk_dask.readers.alignment import choose_ids
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import read_tags
from cdk_dask.settings import AUTO, Settings
from cdk_dask.store import Folder, fingerprint, remove_store, writing
from cdk_dask.training.labelling import label
from cdk_dask.writers import Output, check_apart, table_format, write_table, write_text

if TYPE_CHECKING:
    import pandas as pd

RUNS, GAMMAS = (1, 2, 3, 4, 5, 6), (AUTO, 1, 3, 10, 30)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The `table` has a row a variant: its `run`, `gamma` and `iterations`, and its measures as fractions.

    Its column `auto` says where the gamma was set from the data.
    """

    table: pd.DataFrame

    @property
    def plot(self) -> str:
        """Each measure against gamma, as the text of an SVG file."""
        return gamma_curves(self.table)

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def __repr__(self) -> str:
        return as_text(self._shown())

    def _repr_html_(self) -> str:
        return self.plot + as_html(self._shown())

    def _shown(self) -> pd.DataFrame:
        table = self.table
        shown = table[list(MEASURES)].map("{:.1%}".format).rename(columns=MEASURES)
        gammas = table.gamma.map("{:g}".format) + np.where(table.auto, " (auto)", "")
        for name, values in ("iterations", table.iterations), ("gamma", gammas), ("run", table.run):
            shown.insert(0, name, values)
        return shown


def sweep(
    collection: Collection | PathLike,
    concepts: Any,
    truth: Any,
    *,
    run: int | Iterable[int] | None = None,
    gamma: float | str | Iterable[float | str] | None = None,
    iterations: int | Iterable[int] | None = None,
    graph: Any = None,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    scratch: PathLike | None = None,
    **options: Any,
) -> Sweep:
    """Train every `run` at every `gamma` and number of `iterations`, and measure each against the `truth`.

    The `concepts` are learned from the `collection`'s tags, and its own images are scored as `annotate`
    scores them. The `truth` may cover only some images, and never reaches the training.
    By default these are the six runs, the gammas "auto", 1, 3, 10 and 30, and two iterations.
    `graph`: the context, as for `train`.
    `out`: a CSV or Parquet file for the table.
    `plot`: an SVG file for the curves.
    `overwrite`: replace those files.
    `scratch`: a folder in which the workers may make one of their own. By default, beside the collection.
    `options`: the other settings of `train`, and the arguments of `connect`.
    """
    import pandas as pd

    chosen, cluster = Settings.split(options)
    source, listed = Collection(collection), read_concepts(concepts)
    variants = _variants(
        chosen, _each(run, RUNS), _each(gamma, GAMMAS), _each(iterations, [Settings.iterations])
    )
    for path in filter(None, (out, plot)):
        check_apart(path, [source, concepts, truth, *_each(graph)])
        Output(path).check_file(overwrite)
    if out is not None:
        table_format(out)
    if plot is not None and not str(plot).lower().endswith(".svg"):
        raise InputError(f"The plot is an SVG file. End {plot} in .svg.")
    known, blank = choose_ids(read_tags(truth, truth=True), source.ids), np.zeros((len(source), len(listed)))
    # A truth that does not fit is refused before the training.
    evaluate(Annotations(source.ids, [each.name for each in listed], blank, blank > 0), known, partial=True)
    rows = {}
    with closing(swept_annotations(source, listed, variants, graph, Answers(), scratch, **cluster)) as found:
        for each, value, scored in found:
            measured = evaluate(scored, known, partial=True)
            row = {
                "run": each.run,
                "gamma": value or 0.0,
                "auto": each.gamma == AUTO,
                "iterations": each.iterations,
            }
            rows[each] = row | {name: getattr(measured, name) for name in MEASURES}
    result = Sweep(pd.DataFrame([rows[each] for each in variants]))
    if out is not None:
        write_table(result.table, out, overwrite)
    if plot is not None:
        write_text(result.plot, plot, overwrite)
    return result


def six_runs(
    source: Collection, concepts: Any, chosen: dict[str, Any], answers: Answers
) -> dict[str, Annotations]:
    """The collection's annotations by each run, with the `chosen` settings and a model's `answers`."""
    variants = [replace(Settings(**chosen), run=run, threshold=None) for run in RUNS]
    found = swept_annotations(source, read_concepts(concepts), variants, None, answers, None)
    return dict(sorted((f"run {each.run}", scored) for each, _, scored in found))


def swept_annotations(
    source: Collection,
    concepts: Sequence[Any],
    variants: Sequence[Settings],
    graph: Any,
    answers: Answers,
    scratch: PathLike | None,
    **cluster: Any,
) -> Generator[tuple[Settings, float | None, Annotations]]:
    """Each of the `variants`, its gamma and its annotations. They differ only in what `sweep` can vary."""
    check_keywords(cluster)
    screen_features(source)
    graphs = chosen_graphs(graph, source, max(variants, key=lambda each: each.run or 0))
    labelling = label(source, concepts, variants[0], answers).required()
    name = f"sweep-{fingerprint(labelling.digest(), repr(variants))}.work"
    store = Folder.at(f"{source.store.parent if scratch is None else Folder.at(scratch)}/{name}")
    with writing(store, "scratch") as writer, connect(**cluster) as workers:
        workers.require(store / "zarr.json", source.store / "zarr.json")
        for each, gamma, scores in swept_scores(workers, writer, labelling, variants, graphs):
            cutoff = each.run_cutoff if each.threshold is None else each.threshold
            assigned = (scores >= cutoff) & (labelling.positives > 0)
            yield each, gamma, Annotations(source.ids, labelling.matcher.names, scores, assigned)
    remove_store(store)


def _variants(chosen: dict[str, Any], runs: list, gammas: list, counts: list) -> list[Settings]:
    """Every combination, but those without context only once for each run."""
    Settings.chosen(chosen, compare=True)
    asked = (Settings(**chosen, run=r, gamma=g, iterations=i) for r, g, i in product(runs, gammas, counts))
    variants = [each if each.has_context else replace(each, gamma=0, iterations=0) for each in asked]
    if not variants:
        raise InputError("a sweep needs at least one run, gamma and number of iterations")
    return list(dict.fromkeys(variants))


def _each(given: Any, default: Sequence[Any] = ()) -> list[Any]:
    """One value or several, as plain Python values."""
    given = default if given is None else given
    values = (
        given if isinstance(given, list | tuple | range | set) or getattr(given, "ndim", 0) == 1 else [given]
    )
    return [value.item() if isinstance(value, np.generic) else value for value in values]
