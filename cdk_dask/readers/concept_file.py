"""Read a concept list: one concept a line, optionally `name: synonym, synonym, -excluded`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

import fsspec

from cdk_dask.concepts import Concept

ConceptSource = str | os.PathLike[str] | Iterable[str | Concept] | Mapping[str, Iterable[str] | str | None]


def read_concepts(source: ConceptSource) -> list[Concept]:
    if isinstance(source, str | os.PathLike):
        with fsspec.open(os.fspath(source), "rt", encoding="utf-8-sig") as file:
            source = [line.split("\t")[0] for line in file]
    if isinstance(source, Mapping):
        source = [f"{k}: {v if isinstance(v, str) else ','.join(v or ())}" for k, v in source.items()]
    concepts = []
    for line in source:
        if isinstance(line, Concept):
            concepts.append(line)
        elif line.strip() and not line.startswith("#"):
            name, _, rest = line.partition(":")
            terms = [term.strip() for term in rest.split(",") if term.strip()]
            synonyms = tuple(term for term in terms if term[0] != "-")
            concepts.append(Concept(name.strip(), synonyms, tuple(t[1:] for t in terms if t[0] == "-")))
    return concepts
