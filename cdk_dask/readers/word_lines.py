"""Tags as words between spaces, a line an image: ImageCLEF's truth, keywords and scored words."""

import re
from collections.abc import Iterator
from itertools import chain, islice, starmap

import numpy as np
import pyarrow as pa

from cdk_dask.readers.columns import names_id
from cdk_dask.readers.dialects import HEAD_LINES
from cdk_dask.readers.ids import check_distinct
from cdk_dask.readers.sources import File
from cdk_dask.readers.tag_cells import collect
from cdk_dask.tags import TagLists

_FLAGS = frozenset(("0", "1", "-1", "0.0", "1.0"))
_CODE = re.compile(r"(?!(18|19|20)\d\d$)[-+]?\d+(\.\d+)?")  # Years may be a person's own tags.


def read_word_lists(file: File, truth: bool = False) -> tuple[list[str], TagLists]:
    """Lines of `id word word ...`."""
    rows = ((n, words) for n, words in numbered_words(file) if words and not (n == 1 and names_id(words[0])))
    head = list(islice(rows, HEAD_LINES))
    coded = [(number, words) for number, words in head if words[1:] and all(map(_CODE.fullmatch, words[1:]))]
    # In truth, a concept's name may be a number, but a row of 0 and 1 is no list of names.
    are_flags = all(_FLAGS.issuperset(words[1:]) for _, words in coded) and any(w[2:] for _, w in coded)
    if 2 * len(coded) > sum(len(words) > 1 for _, words in head) and (are_flags or not truth):
        raise file.error(
            coded[0][0],
            f"{' '.join(coded[0][1][1:])[:40]!r} after the id looks like codes, not tags. Put the names in "
            "their place, or save it as CSV with a column of 0 and 1 for each concept, as in id,cat,dog",
        )
    return _with_ids(file, chain(head, rows))


def read_scored_words(file: File) -> tuple[list[str], TagLists]:
    """Lines of `id count word score word score ...`. The scores are dropped."""

    def unscored(number: int, words: list[str]) -> tuple[int, list[str]]:
        if len(words) % 2 or words[1] != str(len(words) // 2 - 1):
            found = f"{' '.join(words[:2])[:60]!r} is followed by {len(words[2:])} values"
            raise file.error(
                number, f"expected an id, a count and that many pairs of word and score, but {found}"
            )
        return number, words[::2]

    return _with_ids(file, (unscored(number, words) for number, words in numbered_words(file) if words))


def read_keyword_triples(file: File) -> TagLists:
    """Lines of `keyword rank engine ...` with no id, so an empty line is an image with no keyword."""

    def keywords(number: int, words: list[str]) -> list[str]:
        if len(words) % 3:
            raise file.error(number, f"expected triples of keyword, rank and engine, not {len(words)} values")
        return words[::3]

    return collect(_pieces(starmap(keywords, numbered_words(file))))


def numbered_words(file: File) -> Iterator[tuple[int, list[str]]]:
    # Not str.split(), which also cuts a word at a no-break space.
    return ((number, list(filter(None, line.replace("\t", " ").split(" ")))) for number, line in file.lines())


def _with_ids(file: File, rows: Iterator[tuple[int, list[str]]]) -> tuple[list[str], TagLists]:
    ids, numbers = [], []

    def lists() -> Iterator[list[str]]:
        for number, (image, *words) in rows:
            ids.append(image)
            numbers.append(number)
            yield words

    tags = collect(_pieces(lists()))
    return check_distinct(ids, file.label, numbers), tags


def _pieces(lists: Iterator[list[str]]) -> Iterator[tuple[np.ndarray, pa.Array]]:
    done = 0
    while batch := list(islice(lists, 8192)):
        yield np.arange(done, done + len(batch)), pa.array(batch, pa.list_(pa.string()))
        done += len(batch)
