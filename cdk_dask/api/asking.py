"""The questions that `review --ask` lists, and knowing them again in a table of answers."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from cdk_dask.answers.answers import Answers
from cdk_dask.api.preview import HELD_CELLS, Preview
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.model.correcting import spread_rows
from cdk_dask.model.model import Model

_MOST_ROWS = 2**16  # Of more images, the questions come from a sample.
_RECOGNISED = 0.9  # the share of a table's new answers that must be among twice as many questions


def questions(model: Model, source: Collection, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of the `count` most useful ones, the best first."""
    answered = model.answers.rows_in(source)
    most = max(min(_MOST_ROWS, HELD_CELLS // len(model.concepts) - len(answered)), 1)
    rows = np.union1d(spread_rows(len(source), most), answered)
    places, columns = np.array(Preview(model, source, rows=rows).next(count), int).reshape(-1, 2).T
    return rows[places], columns


def with_questions_marked(answers: Answers, model: Model, source: Collection) -> Answers:
    """A table may have lost the column that says so. Its answers were asked if the `model` would ask them."""
    held = {(each.key or each.id, each.concept) for each in model.answers.all}
    new = {
        (each.key, each.concept) for each in answers.all if each.key and not (each.asked or each.time)
    } - held
    with suppress(InputError):  # The model may be of other views.
        if new and not model.manifest.settings.run:
            rows, columns = questions(model, source, 2 * len(new))
            asked = zip(
                source.rows.keys_at(rows).tolist(), np.array(model.concepts, object)[columns], strict=True
            )
            if len(new.intersection(asked)) >= _RECOGNISED * len(new):
                marked = (a._replace(asked=True) if (a.key, a.concept) in new else a for a in answers.all)
                return Answers(marked, answers.receipts)
    return answers
