"""True concepts as a matrix. Unlike tags, they are matched by name alone: no synonyms, no plurals."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.spreadsheet import unescape
from cdk_dask.tags import TagLists


def no_concept(label: str, names: Sequence[str], concepts: Sequence[str]) -> InputError:
    return InputError(
        f"None of the names in {label} is one of the concepts. For these images it has "
        f"{list(names[:3])}; the concepts include {list(concepts[:3])}."
    )


def named_concepts(names: TagLists, concepts: Sequence[str]) -> tuple[sparse.csr_array, list[str]]:
    """Images x concepts, and the names that are none of the concepts."""
    column = {spell(name): at for spell in (name_key, str) for at, name in enumerate(concepts)}
    meaning = sparse.lil_array((len(names.vocabulary), len(concepts)), dtype=bool)
    others = []
    # In a table with lists, `hot dog` is one name. In one without, `cat dog` may be the list.
    spaced_lists = np.diff(names.incidence.indptr).max(initial=0) <= 1 and _mostly_lists(names, column)
    for row, name in enumerate(names.vocabulary):
        found = [column.get(name, column.get(name_key(name)))]
        if None in found:  # Perhaps a list with another separator.
            found = [column.get(name_key(word)) for word in re.split(r"\s*[,|]\s*", name)]
        if None in found and spaced_lists:
            found = [column.get(name_key(word)) for word in name.split()]
        if None in found:
            others.append(name)
        meaning[row, [at for at in found if at is not None]] = True
    return (names.incidence @ meaning.tocsr()).astype(bool), sorted(others)


def name_key(name: str) -> str:
    """`Plant life` and `plant_life` name one concept."""
    folded = unicodedata.normalize("NFKC", unescape(name)).casefold()
    return " ".join(folded.replace("_", " ").split()).removesuffix(".")


def _mostly_lists(names: TagLists, column: dict[str, int]) -> bool:
    """Whether most of the unknown names with a space are made of several concepts."""
    phrases = [name.split() for name in names.vocabulary if " " in name and name_key(name) not in column]
    return 2 * sum(sum(name_key(word) in column for word in words) > 1 for words in phrases) > len(phrases)
