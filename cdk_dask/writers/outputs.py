"""Choosing a format and writing through it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Number
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask.annotations import SEPARATOR, Annotations
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, label_of, name_of
from cdk_dask.spreadsheet import escape
from cdk_dask.writers import atomic
from cdk_dask.writers.atomic import Output

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("csv", "parquet", "parquet-parts", "imageclef", "xmp")
_BY_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".res": "imageclef",
    ".run": "imageclef",
    ".xmp": "xmp",
}
_MISLEADING = (".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".xml", ".html", ".npy", ".npz")
_ROWS_PER_WRITE = 2**14


@dataclass(frozen=True)
class AnnotationWriter:
    path: PathLike
    concepts: list[str]
    sink: Any

    def write(self, block: Annotations) -> None:
        if list(block.concepts) != self.concepts:
            raise InputError(f"A block for {label_of(self.path)} has other concepts than the file's.")
        with atomic.naming(self.path):
            try:
                for start in range(0, len(block), _ROWS_PER_WRITE):
                    self.sink.write(block[start : start + _ROWS_PER_WRITE])
            except UnicodeEncodeError as error:
                raise InputError(f"The id {error.object!a} is not valid Unicode. Rename its file.") from None


def format_of(path: PathLike, format: str | None = None) -> str:
    if format is None:
        suffix = PurePosixPath(name_of(path)).suffix
        if suffix in _MISLEADING:
            raise InputError(f"Cannot write a {suffix} file. End {label_of(path)} in .csv or .parquet.")
        return _BY_SUFFIX.get(suffix, "csv")
    if format not in FORMATS:
        raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
    return format


def check_output(path: PathLike, format: str | None = None, overwrite: bool = False) -> None:
    """Refuse now, before any work, an output that would be refused later."""
    if format_of(path, format) == "xmp":
        from cdk_dask.writers.xmp import check_folder

        check_folder(path, overwrite)
    elif format == "parquet-parts":
        from cdk_dask.writers.parts import part_names

        Output(path).check_place()
        if (names := part_names(Output(path))) is None:
            raise InputError(f"{label_of(path)} holds something else. Name a new folder for the parts.")
        if names and not overwrite:
            raise InputError(f"{label_of(path)} exists. Choose another name, or pass --overwrite.")
    else:
        Output(path).check_file(overwrite)


@contextmanager
def open_writer(
    path: PathLike,
    format: str | None,
    concepts: Sequence[str],
    overwrite: bool = False,
    made_from: Any = None,
    picture_folders: Sequence[str] = (),
) -> Iterator[AnnotationWriter]:
    """Takes blocks of annotations. The output appears when the `with` block ends without an error.

    `made_from` is what `Output.made_from` will give: a small dict that says which job this was.
    Sidecars also take what people wrote about the photos in `picture_folders`.
    """
    format = format_of(path, format)
    is_folder = format in ("xmp", "parquet-parts")
    with (Output(path).draft if is_folder else Output(path).open)(overwrite, made_from) as target:
        with atomic.naming(path):
            sink = _sink(format, target, concepts, picture_folders)
        close = getattr(sink, "close", lambda: None)
        try:
            yield AnnotationWriter(path, list(concepts), sink)
            with atomic.naming(path):
                close()
        finally:
            with suppress(OSError, ValueError):  # after a failure, the first error is the one to show
                close()


def _sink(format: str, target: Any, concepts: Sequence[str], picture_folders: Sequence[str]) -> Any:
    from cdk_dask.writers.formats import Csv, Parquet, ParquetParts, RunFile

    if isinstance(target, Path):
        target.mkdir()
    if format == "xmp":
        from cdk_dask.writers.xmp import Sidecars

        return Sidecars(target, picture_folders)
    sinks: dict[str, Any] = {
        "csv": Csv,
        "parquet": Parquet,
        "parquet-parts": ParquetParts,
        "imageclef": RunFile,
    }
    return sinks[format](target, concepts)


def table_format(path: PathLike) -> str:
    """Parquet or CSV, by the suffix. A suffix that promises anything else is refused."""
    suffix = PurePosixPath(name_of(path)).suffix
    if suffix not in ("", ".csv", ".txt", ".parquet", ".pq"):
        raise InputError(
            f"Cannot write a table as a {suffix} file. End {label_of(path)} in .csv or .parquet."
        )
    return format_of(path)


def write_table(frame: pd.DataFrame, path: PathLike, overwrite: bool = False) -> None:
    """A DataFrame without its index, as Parquet if the suffix says so and otherwise as formula-safe CSV."""
    format = table_format(path)
    with Output(path).open(overwrite) as file, atomic.naming(path):
        if format == "parquet":
            file.write(frame.to_parquet(index=False))
            return
        safe = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_safe_cell))
        safe.columns = [escape(str(name)) for name in frame.columns]
        file.write(safe.to_csv(index=False, lineterminator="\r\n").encode())


def write_text(text: str, path: PathLike, overwrite: bool = False) -> None:
    with Output(path).open(overwrite) as file, atomic.naming(path):
        file.write(text.encode(errors="backslashreplace"))  # File names need not be valid Unicode.


def _safe_cell(value: Any) -> Any:
    import pandas as pd

    if isinstance(value, list | tuple | np.ndarray):
        return escape(SEPARATOR.join(map(str, value)))
    return value if isinstance(value, Number) or pd.isna(value) else escape(str(value))
