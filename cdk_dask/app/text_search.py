"""Finding pictures by a description, and keeping such a search as a concept."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from cdk_dask.app.browse import best_rows
from cdk_dask.app.session import Session
from cdk_dask.collection.views import CHUNK_ROWS, View, spans
from cdk_dask.descriptors.embedding import embed_texts, reads_text
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.readers.concept_file import read_concepts, text_with
from cdk_dask.writers.atomic import naming

_NO_MODEL = (
    "To search by description, the pictures must be described by an image-text model, and these were not. "
    "Install the embed extra and run again with --overwrite, or give --embedded-by for your own embeddings."
)


def obstacle(session: Session) -> str | None:
    """Why this collection cannot be searched by description, as far as is known without loading a model."""
    return None if _embedded(session) else _NO_MODEL


def search(session: Session, text: str) -> list[str]:
    """The ids of the images nearest to `text`. The embeddings are read in pieces, to bound memory."""
    view = next((view for view in _embedded(session) if reads_text(str(view.model), view.weights)), None)
    if view is None:
        raise InputError(_NO_MODEL)
    [wanted] = embed_texts(str(view.model), [text], view.weights)
    [array] = session.collection.arrays([view.name])
    cosines = np.concatenate([array.vectors(rows) @ wanted for rows in spans(len(session.ids), CHUNK_ROWS)])
    return [session.ids[row] for row in best_rows(cosines, np.arange(len(cosines)))]


def add_concept(session: Session, name: str, description: str) -> None:
    """Append it to the run's concept list. The next refit learns it."""
    if (path := session.run.concept_file) is None:
        raise InputError("This run was given its concepts without a file, so there is no list to add to.")
    text = text_with(path, Concept(name, description=description))
    with naming(path), Path(path).open("r+b") as file:  # It starts with the old text, so nothing can be lost.
        file.write(text)


def new_concepts(session: Session) -> list[str]:
    """Those in the run's concept list that the model lacks."""
    listed = [] if session.run.concept_file is None else read_concepts(session.run.concept_file)
    return [concept.name for concept in listed if concept.name not in session.concepts]


def _embedded(session: Session) -> list[View]:
    return [view for view in session.collection.views if view.model and view.weights]
