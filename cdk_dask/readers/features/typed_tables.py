"""Parquet files and DataFrames: numeric columns, or one column of vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import column_ids, feature_columns, feature_id_column, names_index
from cdk_dask.readers.features.matrices import open_array
from cdk_dask.readers.features.source import (
    FeatureSource,
    StreamedSource,
    check_lengths,
    joined,
    matrix_shape,
)
from cdk_dask.readers.sources import File

_FRAME = "the DataFrame"


@dataclass(frozen=True, kw_only=True, eq=False)
class ParquetSource(StreamedSource):
    skipped: frozenset[str]
    id_column: str | None

    def id_runs(self) -> Iterator[list[str]]:
        if self.id_column is None:
            return
        with self.file.open() as stream:
            first = 0
            for batch in pq.ParquetFile(stream).iter_batches(columns=[self.id_column], use_threads=False):
                cells = batch[0].field(0) if pa.types.is_struct(batch[0].type) else batch[0]
                yield column_ids(self.label, "id", cells.to_pylist(), first) or []
                first += len(batch)

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        with self.file.open() as stream:
            table = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            names, first = [name for name in table.schema_arrow.names if name not in self.skipped], 0
            for batch in table.iter_batches(size, columns=names, use_threads=False):
                if _arrow_kind(batch.schema[0].type) == "list":
                    check_lengths(
                        self.label, np.asarray(pc.list_value_length(batch[0]).fill_null(0)), self.width, first
                    )
                    yield np.asarray(batch[0].flatten()).reshape(len(batch), self.width)
                else:  # a null becomes NaN
                    yield np.stack([np.asarray(column) for column in batch.columns]).T
                first += len(batch)


def open_parquet(file: File) -> FeatureSource:
    with file.open() as stream:
        table = pq.ParquetFile(stream)
        schema = table.schema_arrow
        rows, _ = matrix_shape(file, (table.metadata.num_rows, len(schema)))
        names, kinds = schema.names, [_arrow_kind(field.type) for field in schema]
        # Of Hugging Face's `{bytes, path}`, the path may be the id. Other bytes and records never are.
        paths = {field.name: _picture_paths(table, field) for field in schema if _is_opaque(field.type)}
        able = [column for column, name in enumerate(names) if paths.get(name, True)]
        key = feature_id_column([names[at] for at in able], [kinds[at] == "other" for at in able])
        key = None if key is None else able[key]
        index = [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in names]
        key = names.index(index[0]) if key is None and index else key
        if file.part is None:
            columns = _value_columns(file.label, names, kinds, key)
        elif file.part in names and kinds[names.index(file.part)] == "list":
            columns = [names.index(file.part)]
        else:
            raise InputError(f"{file.label}: has no column of vectors named {file.part!r}.")
        used = [names[column] for column in columns]
        width, headings = len(used), joined(used)
        if kinds[columns[0]] == "list":
            width, headings = len(next(table.iter_batches(1, columns=used))[0][0].as_py() or ()), ""
        name = None if key is None else paths.get(names[key], names[key])
        if name is not None and names_index(name):  # which may only count the rows
            name = name if column_ids(file.label, name, table.read([name])[0].to_pylist()) else None
    return ParquetSource(
        file=file,
        rows=rows,
        width=width,
        unread_ids=name is not None,
        headings=headings,
        skipped=frozenset(names) - set(used),
        id_column=name,
    )


def open_frame(frame: Any) -> FeatureSource:
    import pandas as pd

    frame, label = pd.DataFrame(frame.compute() if hasattr(frame, "compute") else frame), _FRAME
    names, kinds = list(frame.columns), [_pandas_kind(column) for _, column in frame.items()]
    key = feature_id_column(names, [kind == "other" for kind in kinds])
    ids = None if key is None else column_ids(label, names[key], frame.iloc[:, key].tolist())
    if ids is None and (frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)):
        ids = column_ids(label, frame.index.name or "", frame.index.tolist())
    columns = _value_columns(label, names, kinds, key)
    if kinds[columns[0]] == "list":
        vectors = frame.iloc[:, columns[0]].tolist()
        check_lengths(label, np.array(list(map(np.size, vectors))), len(vectors[0]), 0)
        return open_array(np.stack(vectors), ids)
    values = frame.iloc[:, columns].to_numpy()
    if values.dtype == object:  # nullable or mixed types
        values = frame.iloc[:, columns].to_numpy(float, na_value=np.nan)
    return open_array(values, ids, joined(names[column] for column in columns))


def _value_columns(label: str, names: Sequence[object], kinds: Sequence[str], key: int | None) -> list[int]:
    """The one column of kind "list", or else those of kind "number"."""
    candidates = feature_columns(names, key)
    lists = [column for column in candidates if kinds[column] == "list"]
    if len(lists) > 1:
        listed = ", ".join(str(names[column]) for column in lists)
        advice = "Select one" if label == _FRAME else f"Pick one, as in {label}#{names[lists[0]]}"
        raise InputError(f"{label}: has several columns of vectors ({listed}). {advice}")
    for column in [] if lists else candidates:
        if kinds[column] != "number":
            raise InputError(
                f"{label}: column {names[column]!r} does not hold numbers. Remove it or, if it holds vectors "
                "as text or bytes, store them as lists of numbers."
            )
    if not candidates:
        raise InputError(f"{label}: has no column of features.")
    return lists or candidates


def _is_opaque(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or kind in (pa.binary(), pa.large_binary())


def _picture_paths(table: pq.ParquetFile, field: pa.Field) -> str | None:
    """The column of the paths of the pictures in `field`, if they have any."""
    if not (pa.types.is_struct(field.type) and "path" in field.type.names):
        return None
    first = next(table.iter_batches(1, columns=[f"{field.name}.path"], use_threads=False))
    return f"{field.name}.path" if first[0].field(0)[0].as_py() else None


def _arrow_kind(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return "number"
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return "list" if is_list and _arrow_kind(kind.value_type) == "number" else "other"


def _pandas_kind(column: Any) -> str:
    if column.dtype.kind in "biufc":
        return "number"
    first = column.iloc[0] if len(column) else ""
    return "list" if np.ndim(first) == 1 and np.asarray(first).dtype.kind in "biuf" else "other"
