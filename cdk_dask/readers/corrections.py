"""A reviewed table: for some images and concepts, whether the concept is really there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import is_path, label_of
from cdk_dask.readers.tables import read_rows

ANSWER = "present"
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), 1) | dict.fromkeys(("no", "n", "false", "0"), -1)


def read_corrections(source: Any, ids: Sequence[str], concepts: Sequence[str]) -> sparse.csr_array:
    """Images x concepts: +1 where it is there, -1 where not. A row left blank was not reviewed."""
    label = label_of(source) if is_path(source) else "the corrections"
    rows = {name: row for row, name in enumerate(ids)}
    columns = {name: column for column, name in enumerate(concepts)}
    answers: dict[tuple[int, int], int] = {}
    for line, image, concept, text in read_rows(source, ["id", "concept", ANSWER]).itertuples():
        word = text.strip().lower().removesuffix(".0")
        if not word:
            continue
        place = f"{label}, row {line}"
        if word not in _ANSWERS:
            raise InputError(f"{place}: {ANSWER!r} must be yes, no or empty, not {text!r}")
        # `review` puts an apostrophe before what a spreadsheet would take for a number or a date.
        image = image if image in rows else image.removeprefix("'")
        concept = concept if concept in columns else concept.removeprefix("'")
        if image not in rows:
            raise InputError(f"{place}: the collection has no image {image!r}")
        if concept not in columns:
            raise InputError(f"{place}: {concept!r} is not one of the concepts being trained")
        if answers.setdefault((rows[image], columns[concept]), _ANSWERS[word]) != _ANSWERS[word]:
            raise InputError(f"{place}: an earlier row says the opposite of {image!r} and {concept!r}")
    cells = np.array(list(answers), int).reshape(-1, 2)
    values = np.array(list(answers.values()), np.int8)
    return sparse.csr_array((values, (cells[:, 0], cells[:, 1])), shape=(len(ids), len(concepts)))
