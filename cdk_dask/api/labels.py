"""What the tags alone say about each concept, before any training."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from cdk_dask.errors import InputError
from cdk_dask.matching import Matcher
from cdk_dask.matching.survey import survey
from cdk_dask.readers.concept_file import ConceptSource, read_concepts
from cdk_dask.readers.tables import read_tags

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("cdk_dask")


def labels(tags: Any, concepts: ConceptSource, *, top: int = 8) -> pd.DataFrame:
    """A row a concept, to check and improve the concept list. `tags` is a tag table or `TagLists`.

    Columns: `concept`; `positives`, its number of images; `excluded`, the images that its exclusions took
    away; `matched`, the tags that name it; `suggested`, co-occurring keywords that might be synonyms. The
    last two hold the `top` best as {text: images}: the positives that a tag gave, or that a keyword would
    add.

    >>> from cdk_dask.tags import TagLists
    >>> labels(TagLists.from_lists([["Cats"], ["cat"], ["cats"]]), ["cat"]).matched[0]
    {'cats': 2, 'cat': 1}
    """
    import pandas as pd

    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    matcher = Matcher.from_concepts(read_concepts(concepts))
    table = read_tags(tags)
    if table.id_column:
        log.info("%s", table.columns_used)
    return pd.DataFrame(survey(table.tags, matcher, top))
