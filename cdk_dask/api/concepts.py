"""`concepts`: a first concept list, for a person to edit."""

from __future__ import annotations

import logging
from tempfile import TemporaryDirectory
from typing import Any

from cdk_dask.api.ingest import ingest
from cdk_dask.collection.collection import Collection
from cdk_dask.drafting.draft import draft_concepts
from cdk_dask.errors import InputError
from cdk_dask.readers.concept_lines import as_line
from cdk_dask.readers.sources import PathLike
from cdk_dask.writers.atomic import Output, naming

_HEADING = """\
# Drafted by cdk-dask, the clearest concepts first. Delete, add and change lines as you like.
# A line is 'name' or 'name: synonym, synonym, -excluded'.
"""
_NAMES_SHOWN = 8
log = logging.getLogger("cdk_dask")


def concepts(
    collection: PathLike | None = None,
    out: PathLike | None = None,
    *,
    count: int = 100,
    overwrite: bool = False,
    **inputs: Any,
) -> list[str]:
    """Draft a concept list, and return its lines, which `train` also takes.

    `collection`: what `ingest` wrote.
    `out`: the concept file to write, if any.
    `count`: the most concepts to list.
    `overwrite`: replace `out`. If it was edited, it is kept under another name.
    `inputs`: in place of a collection, the arguments of `ingest`, such as `images` or `features` and `tags`.
    """
    inputs = {name: value for name, value in inputs.items() if value is not None}
    if (collection is None) != bool(inputs):
        raise InputError("give either a collection, or inputs such as --images")
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}.")
    if out is not None:
        Output(out).check_file(overwrite)
    with TemporaryDirectory() as scratch:
        stored = ingest(f"{scratch}/collection", **inputs) if collection is None else Collection(collection)
        drafted = draft_concepts(stored, count)
    lines = [as_line(concept) for concept in drafted]
    if out is not None:
        with Output(out).open(overwrite) as file, naming(out):
            file.write((_HEADING + "\n".join(lines) + "\n").encode())
        names = ", ".join(concept.name for concept in drafted[:_NAMES_SHOWN])
        log.info("Drafted %s concepts: %s%s", len(drafted), names, ", ..." * (len(drafted) > _NAMES_SHOWN))
    return lines
