"""pandas DataFrames: numeric columns, or one column of vectors."""

from typing import Any

import numpy as np
import pandas as pd

from cdk_dask.errors import InputError
from cdk_dask.readers.features import arrays
from cdk_dask.readers.features.columns import column_ids, find_id_column, value_columns
from cdk_dask.readers.features.source import FeatureSource, joined

LABEL = "the DataFrame"


def open_object(frame: Any) -> FeatureSource:
    frame = pd.DataFrame(frame.compute() if hasattr(frame, "compute") else frame)
    names, kinds = list(frame.columns), [_kind(column) for _, column in frame.items()]
    id_column = find_id_column(names, [kind == "other" for kind in kinds])
    if id_column is not None:
        ids = column_ids(LABEL, names[id_column], _listed(frame.iloc[:, id_column]))
    else:
        ids = None
    if ids is None and (frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)):
        ids = column_ids(LABEL, frame.index.name or "", _listed(frame.index))
    columns = value_columns(LABEL, names, kinds, id_column)
    if kinds[columns[0]] == "list":
        try:
            values = np.stack(frame.iloc[:, columns[0]].tolist())
        except ValueError:
            raise InputError(f"{LABEL}: the vectors in {names[columns[0]]!r} differ in length.") from None
    else:
        values = frame.iloc[:, columns].to_numpy()
        if values.dtype == object:  # nullable or mixed types
            values = frame.iloc[:, columns].to_numpy(float, na_value=np.nan)
    headings = "" if kinds[columns[0]] == "list" else joined(names[column] for column in columns)
    return arrays.open_object(values, ids, headings)


def _listed(values: Any) -> list[Any]:
    return [None if value is pd.NA else value for value in values.tolist()]


def _kind(column: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    first = column.iloc[0] if len(column) else ""
    return "list" if np.ndim(first) == 1 and np.asarray(first).dtype.kind in "biuf" else "other"
