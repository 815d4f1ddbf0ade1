"""What answers are worth, when they are taken from the truth.

    python -m benchmarks.answers DATA [--described WORK_DIR] [--only picked] [--sets coco]

WORK_DIR is that of `benchmarks.regions`. A set that is not there has its stored embeddings, and no regions.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cdk_dask
from benchmarks.real_data import embedded, print_heading, print_row
from benchmarks.truth import truth_matrix
from cdk_dask.api.preview import Preview
from cdk_dask.matching import Concept
from cdk_dask.measures import mf_samples

SETS = ("nuswide", "mirflickr-1k", "coco", "mirflickr-15k", "fashion", "posters", "aerial")
CURVE = (2, 4, 10, 20)  # answers a concept, by the end of each round
DRAWS = 3


class Trial:
    """A set's collection and model, and answers from its truth."""

    def __init__(self, folder: Path, name: str, described: Path | None, scratch: str) -> None:
        self.name, self.data, self._model = name, embedded(folder, name), f"{scratch}/model"
        if described and (described / name).exists():
            self.collection = cdk_dask.Collection(described / name)
        else:
            self.collection = cdk_dask.ingest(f"{scratch}/collection", **self.data.images.inputs())
        self.truth = truth_matrix(self.data.truth_file, self.collection.ids, self.data.names)[0]
        self.before = self.train(forget_answers=True)

    def train(self, concepts: list[Concept] | None = None, **options) -> cdk_dask.Annotations:
        self.model = cdk_dask.train(
            self.collection,
            concepts or self.data.concepts,
            self._model,
            overwrite=True,
            reuse=True,
            **options,
        )
        return cdk_dask.annotate(self.model, self.collection)

    def table(self, pairs: np.ndarray, says: np.ndarray) -> pd.DataFrame:
        rows, columns = np.nonzero(pairs)
        names = {"id": np.array(self.collection.ids)[rows], "concept": np.array(self.data.names)[columns]}
        return pd.DataFrame(names).assign(present=says[rows, columns])

    def measure(self, assigned: np.ndarray, counted: np.ndarray | bool = True) -> float:
        rows = self.data.queries
        return 100 * mf_samples((assigned & counted)[rows], (self.truth & counted)[rows])


def each_trial(folder: Path, names: Iterable[str], described: Path | None) -> Iterator[Trial]:
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            yield Trial(folder, name, described, scratch)


def picked(trials: Iterable[Trial]) -> None:
    """Random mistakes of one kind, through `--corrections`. The gain is over mending only those pairs."""
    columns = [f"{kind}, {count}" for kind in ("No", "Yes") for count in (6,)]
    print_heading("MF-samples gained, mean (worst) of three draws", "set", "before", *columns)
    for trial in trials:
        assigned, cells = trial.before.assigned, []
        for wrong in (assigned & ~trial.truth, ~assigned & trial.truth):
            for count in (6,):
                gains = []
                for seed in range(DRAWS):
                    lots = np.where(wrong, np.random.default_rng(seed).random(wrong.shape), 2)
                    pairs = wrong & (lots.argsort(axis=0).argsort(axis=0) < count)
                    after = trial.train(corrections=trial.table(pairs, trial.truth), forget_answers=True)
                    gains.append(trial.measure(after.assigned) - trial.measure(assigned ^ pairs))
                cells.append(f"{np.mean(gains):+.1f} ({min(gains):+.1f})")
        print_row(f"`{trial.name}`", f"{trial.measure(assigned):.1f}", *cells)


def senses(trials: Iterable[Trial]) -> None:
    """A concept also gets the word of an unrelated one. Then some pictures of that second sense get a No."""
    print_heading("second sense removed / first sense kept", "set", "1 No", "2 Nos", "4 Nos", "8 Nos")
    for trial in trials:
        truth, names, random = trial.truth, trial.data.names, np.random.default_rng(0)
        common, pairs = (
            [c for c in random.permutation(len(names)) if 20 <= truth[:, c].sum() < len(truth) / 4],
            [],
        )
        while common:
            first = common.pop()
            if apart := [c for c in common if (truth[:, c] & truth[:, first]).sum() <= 1]:
                pairs.append((first, common.pop(common.index(apart[0]))))
        concepts = list(trial.data.concepts)
        for first, second in pairs:
            concepts[first] = Concept(names[first], (*concepts[first].synonyms, names[second]))
        found, cells = trial.train(concepts), []
        for count in (1, 2, 4, 8):
            preview, shares = Preview(trial.model, trial.collection, found), []
            for first, second in pairs:
                own, other = truth[:, first], truth[:, second]
                meant, unmeant = (
                    np.flatnonzero(found.assigned[:, first] & a & ~b) for a, b in ((own, other), (other, own))
                )
                if len(meant) and len(unmeant := np.random.default_rng(0).permutation(unmeant)) > 12:
                    for row in unmeant[:count].tolist():
                        preview.answer(row, first, False)
                    assigned = preview.scores(first)[1]
                    shares.append((1 - assigned[unmeant[count:]].mean(), assigned[meant].mean()))
            cells.append("{:.0%} / {:.0%}".format(*np.mean(shares, axis=0)))
        print_row(f"`{trial.name}`, {len(shares)} words", *cells)


def asked(trials: Iterable[Trial]) -> None:
    """Five rounds of `review --ask` and `train --corrections`, for ten answers a concept in all."""
    print_heading("MF-samples", "set", "before", "after", "gain on unasked pairs", "after, with 10% wrong")
    for trial in trials:
        before, (row_of, names), cells = trial.before.assigned, _places(trial), []
        for share in (0, 0.1):
            says = trial.truth ^ (np.random.default_rng(0).random(before.shape) < share)
            unasked = np.ones(before.shape, bool)
            trial.train(forget_answers=True)
            for _ in range(5):
                table = cdk_dask.review(trial.model, trial.collection, ask=2 * len(names)).questions
                pairs = table["id"].map(row_of).to_numpy(), table["concept"].map(names).to_numpy()
                after, unasked[pairs] = (
                    trial.train(corrections=table.assign(present=says[pairs])).assigned,
                    False,
                )
            cells.append(f"{trial.measure(after):.1f}")
            if not share:
                cells.append(f"{trial.measure(after, unasked) - trial.measure(before, unasked):+.1f}")
        print_row(f"`{trial.name}`", f"{trial.measure(before):.1f}", *cells)


def curve(trials: Iterable[Trial]) -> None:
    """As in the app, which chooses again after each round of one answer a concept."""
    print_heading("MF-samples (concepts settled), by answers a concept", "set", *map(str, CURVE))
    for trial in trials:
        preview, columns, cells = (
            Preview(trial.model, trial.collection, trial.before),
            range(len(trial.data.names)),
            [],
        )
        for each in range(1, CURVE[-1] + 1):
            for row, column in preview.next(len(columns)):
                preview.answer(row, column, bool(trial.truth[row, column]), asked=True)
            if each in CURVE:
                figure = trial.measure(np.column_stack([preview.scores(column)[1] for column in columns]))
                cells.append(f"{figure:.1f} ({np.mean([preview.progress(c).settled for c in columns]):.0%})")
        print_row(f"`{trial.name}`", *cells)


def _places(trial: Trial) -> list[dict[str, int]]:
    return [{name: n for n, name in enumerate(names)} for names in (trial.collection.ids, trial.data.names)]


if __name__ == "__main__":
    sections = {
        "picked": (picked, SETS),
        "senses": (senses, SETS[:3]),
        "asked": (asked, SETS),
        "curve": (curve, SETS[:3]),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--described", type=Path)
    parser.add_argument("--only", choices=sections, action="append")
    parser.add_argument("--sets", nargs="+", choices=SETS)
    arguments = parser.parse_args()
    with cdk_dask.connect(inline=True):
        for section, names in (sections[name] for name in arguments.only or sections):
            section(each_trial(arguments.data, arguments.sets or names, arguments.described))
