"""Parquet files: numeric columns, or one column of vectors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cdk_dask.errors import InputError
from cdk_dask.readers.features.columns import column_ids, find_id_column, value_columns
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.source import FeatureSource, StreamedSource, check_shape, joined


@dataclass(frozen=True, kw_only=True, eq=False)
class ParquetSource(StreamedSource):
    vectors: str | None  # the column of vectors; without one, every column that is not skipped
    skipped: frozenset[str]

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        with self.file.open() as stream:
            table = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            names = [name for name in table.schema_arrow.names if name not in self.skipped]
            first = 0
            for batch in table.iter_batches(size, columns=names, use_threads=False):
                if self.vectors is None:  # a null becomes NaN
                    yield np.stack([column.to_numpy(zero_copy_only=False) for column in batch.columns]).T
                else:
                    yield self._matrix(batch.column(0), first)
                first += len(batch)

    def _matrix(self, vectors: pa.Array, first: int) -> np.ndarray:
        lengths = pc.list_value_length(vectors).fill_null(0).to_numpy()
        if (wrong := np.flatnonzero(lengths != self.width)).size:
            raise InputError(
                f"{self.label}: row {first + wrong[0] + 1:,} has {lengths[wrong[0]]:,} values, "
                f"but the first has {self.width:,}."
            )
        return vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), self.width)


def open_file(file: File) -> FeatureSource:
    with file.open() as stream:
        table = pq.ParquetFile(stream)
        rows, schema = table.metadata.num_rows, table.schema_arrow
        check_shape(file.label, rows, len(schema))
        names, kinds = schema.names, [_kind(field.type) for field in schema]
        id_column = find_id_column(names, [kind == "other" for kind in kinds])
        index = [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in names]
        if id_column is None and index:
            id_column = names.index(index[0])
        if file.part is None:
            columns = value_columns(file.label, names, kinds, id_column)
        elif file.part in names and kinds[names.index(file.part)] == "list":
            columns = [names.index(file.part)]
        else:
            raise InputError(f"{file.label}: has no column of vectors named {file.part!r}.")
        vectors, width, ids = None, len(columns), None
        if kinds[columns[0]] == "list":
            vectors = names[columns[0]]
            width = len(next(table.iter_batches(1, columns=[vectors])).column(0)[0].as_py() or ())
        if id_column is not None:
            name = names[id_column]
            ids = column_ids(file.label, name, table.read([name]).column(0).to_pylist())
    skipped = frozenset(names) - {names[column] for column in columns}
    headings = "" if vectors else joined(names[column] for column in columns)
    return ParquetSource(
        file=file, rows=rows, width=width, ids=ids, headings=headings, vectors=vectors, skipped=skipped
    )


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return "number"
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return "list" if is_list and _kind(kind.value_type) == "number" else "other"
