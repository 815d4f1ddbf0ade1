"""Inputs in parts that are joined by order must have the same parts, or a row meets another image's id."""

import re
from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

from cdk_dask.errors import InputError
from cdk_dask.readers.features import FeatureSource
from cdk_dask.readers.ids import id_runs
from cdk_dask.readers.parts import table_files
from cdk_dask.readers.sources import File, is_path


class _Part(NamedTuple):
    label: str
    rows: int


def check_paired(views: Iterable[FeatureSource], ids: Any) -> None:
    """Where two of the `views` and `ids` have as many numbered parts, these must be the same and as long."""
    wholes = [[_Part(piece.label, piece.rows) for piece in view.pieces] for view in views]
    if is_path(ids) and len(files := table_files(ids)) > 1 and any(whole[1:] for whole in wholes):
        wholes.append([part for file in files if (part := _Part(file.label, _rows(file))).rows])
    for one, other in combinations(wholes, 2):
        if len(one) == len(other) > 1 and (numbers := _numbers(one)) and (others := _numbers(other)):
            for part, number, partner, its_number in zip(one, numbers, other, others, strict=True):
                if number != its_number:
                    raise InputError(
                        f"{part.label} would be paired with {partner.label}, but their numbers differ. "
                        "Is a part missing? Copy it, or give only the parts that both have."
                    )
            for part, partner in zip(one, other, strict=True):
                if part.rows != partner.rows:
                    raise InputError(
                        f"{part.label} has {part.rows:,} rows but {partner.label} has {partner.rows:,}. "
                        "If they are cut differently on purpose, give one of the two as a single file."
                    )


def _numbers(parts: list[_Part]) -> list[tuple[int, ...]] | None:
    """The numbers in each part's path, less those that all share. None if they do not tell parts apart."""
    found = [tuple(map(int, re.findall(r"\d+", _numbered(part.label)))) for part in parts]
    if len(set(map(len, found))) > 1 or len(set(found)) < len(found):
        return None
    varying = [at for at, values in enumerate(zip(*found, strict=True)) if len(set(values)) > 1]
    return [tuple(numbers[at] for at in varying) for numbers in found]


def _numbered(label: str) -> str:
    """Without the random names that Spark and Hugging Face add to a part's number."""
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{16,}", "", label)


def _rows(file: File) -> int:
    if not file.name.lower().endswith((".parquet", ".pq")):
        return sum(map(len, id_runs(file)))
    import pyarrow.parquet as pq

    with file.open() as stream:
        return int(pq.ParquetFile(stream).metadata.num_rows)
