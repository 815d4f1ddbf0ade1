"""What answers are worth, when they are taken from the truth: python -m benchmarks.answers DATA"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cdk_dask
from benchmarks.real_data import DataSet, embedded, print_heading, print_row, run_sections, trained
from benchmarks.truth import truth_matrix
from cdk_dask.answers.questions import Questions
from cdk_dask.measures import mf_samples

SETS = ("nuswide", "mirflickr-1k", "coco", "mirflickr-15k")
CURVE = (2, 4, 6, 8, 10, 20, 30, 40, 50)  # answers a concept, by the end of each round


class Oracle:
    """Answers from the truth, of which a share is `wrong`."""

    def __init__(self, data: DataSet, wrong: float = 0) -> None:
        self.rows, self.truth = data.queries, truth_matrix(data.truth_file, data.images.ids, data.names)[0]
        self.says = self.truth ^ (np.random.default_rng(0).random(self.truth.shape) < wrong)
        self.asked = np.zeros(self.truth.shape, bool)

    def answer(self, row: int, column: int) -> bool:
        self.asked[row, column] = True
        return bool(self.says[row, column])

    def measure(self, assigned: np.ndarray, unasked: bool = False) -> float:
        counted = ~self.asked if unasked else True
        return 100 * mf_samples((assigned & counted)[self.rows], (self.truth & counted)[self.rows])


def retrained(folder: Path) -> None:
    """Five rounds of `review --ask` and `train --corrections`."""
    print_heading(
        "MF-samples", "set", "answers a concept", "wrong", "before", "after", "gain on unasked pairs"
    )
    cases = [(name, 10, wrong) for name in SETS for wrong in (0, 0.1)] + [(SETS[-1], 50, 0)]
    for name, each, wrong in cases:
        data = embedded(folder, name)
        oracle, row_of = Oracle(data, wrong), {image: row for row, image in enumerate(data.images.ids)}
        with trained(data.images, data.concepts) as (model, collection):
            before = cdk_dask.annotate(model, collection).assigned
            for _ in range(5):
                asked = cdk_dask.review(model, collection, ask=each * len(data.names) // 5).questions
                pairs = zip(asked["id"].map(row_of), asked["concept"].map(data.names.index), strict=True)
                table = asked.assign(present=[oracle.answer(*pair) for pair in pairs])
                model = cdk_dask.train(collection, data.concepts, model, corrections=table, overwrite=True)
            after = cdk_dask.annotate(model, collection).assigned
        gain = oracle.measure(after, unasked=True) - oracle.measure(before, unasked=True)
        figures = f"{oracle.measure(before):.1f}", f"{oracle.measure(after):.1f}", f"{gain:+.1f}"
        print_row(name, each, f"{wrong:.0%}", *figures)


def at_once(folder: Path) -> None:
    """As in the app before Apply: no concept is trained again."""
    print_heading("MF-samples, by answers a concept", "set", "questions", "0", *map(str, CURVE))
    for name in SETS:
        data = embedded(folder, name)
        with trained(data.images, data.concepts) as (model, collection):
            found = cdk_dask.annotate(model, collection)
            for way in ("chosen", "random"):
                questions = Questions(model, collection, found.scores, found.assigned)
                print_row(name, way, *(f"{point:.1f}" for point in _curve(questions, Oracle(data), way)))


def _curve(questions: Questions, oracle: Oracle, way: str) -> Iterator[float]:
    random, concepts = np.random.default_rng(0), oracle.truth.shape[1]
    for count in np.diff([0, 0, *CURVE]) * concepts:
        drawn = np.divmod(random.choice(np.flatnonzero(~oracle.asked), count, replace=False), concepts)
        for row, column in (
            questions.next(count) if way == "chosen" and count else np.transpose(drawn).tolist()
        ):
            questions.answer(row, column, oracle.answer(row, column))
        yield oracle.measure(np.column_stack([questions.scores(column)[1] for column in range(concepts)]))


if __name__ == "__main__":
    run_sections(__doc__, [retrained, at_once])
