"""Tags as words between spaces, a line an image: ImageCLEF's truth, keywords and scored words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import names_id
from cdk_dask.readers.ids import check_distinct
from cdk_dask.readers.sources import PathLike, label_of, open_text
from cdk_dask.readers.tag_cells import collect
from cdk_dask.tags import TagLists


def read_word_lists(path: PathLike) -> tuple[list[str], TagLists]:
    """Lines of `id word word ...`."""
    lines = ((number, words) for number, words in numbered_words(path) if words)
    return _with_ids(
        ((n, words[0], words[1:]) for n, words in lines if not (n == 1 and names_id(words[0]))), path
    )


def read_scored_words(path: PathLike) -> tuple[list[str], TagLists]:
    """Lines of `id count word score word score ...`. The scores are dropped."""

    def rows() -> Iterator[tuple[int, str, list[str]]]:
        for number, words in numbered_words(path):
            if not words:
                continue
            if len(words) % 2 or words[1] != str(len(words) // 2 - 1):
                raise InputError(
                    f"{label_of(path)}, line {number}: expected an id, a count and that many pairs of word "
                    f"and score, but {' '.join(words[:2])[:60]!r} is followed by {len(words[2:])} values."
                )
            yield number, words[0], words[2::2]

    return _with_ids(rows(), path)


def read_keyword_triples(path: PathLike) -> TagLists:
    """Lines of `keyword rank engine ...` with no id, so an empty line is an image with no keyword."""

    def lists() -> Iterator[list[str]]:
        for number, words in numbered_words(path):
            if len(words) % 3:
                raise InputError(
                    f"{label_of(path)}, line {number}: expected triples of keyword, rank and search engine, "
                    f"but found {len(words)} values."
                )
            yield words[::3]

    return collect(_pieces(lists()))


def numbered_words(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            # Not str.split(), which also cuts a word at a no-break space.
            yield number, list(filter(None, line.rstrip("\r\n").replace("\t", " ").split(" ")))


def _with_ids(rows: Iterator[tuple[int, str, list[str]]], path: PathLike) -> tuple[list[str], TagLists]:
    ids, numbers = [], []

    def lists() -> Iterator[list[str]]:
        for number, image, words in rows:
            ids.append(image)
            numbers.append(number)
            yield words

    tags = collect(_pieces(lists()))
    check_distinct(ids, label_of(path), numbers)
    return ids, tags


def _pieces(lists: Iterator[list[str]]) -> Iterator[tuple[np.ndarray, pa.Array]]:
    done = 0
    while batch := list(islice(lists, 8192)):
        yield np.arange(done, done + len(batch)), pa.array(batch, pa.list_(pa.string()))
        done += len(batch)
