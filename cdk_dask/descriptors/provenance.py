"""Whether users' embeddings can be those of the image-text model that they name.

Such a model puts all pictures, whatever they show, into a narrow cone (Liang et al., "Mind the Gap",
NeurIPS 2022). Another model's embeddings lie at right angles to that cone, and its texts say nothing of them.
"""

import logging

import numpy as np

from cdk_dask.descriptors import embedding
from cdk_dask.errors import InputError

log = logging.getLogger("cdk_dask")

SAMPLE = 256  # rows are enough
_IN_THE_CONE = 0.15  # the least cosine with our probes: real sets have 0.4 to 0.6, and another model 0.0
_LIKE_NOISE = 1.5  # the most by which rows may be more alike than independent noise would be


def check_embeddings(model: str, weights: str | None, rows: np.ndarray, label: str) -> None:
    """Refuse these `rows` of the file `label`, unless the `model` may have made them."""
    if not embedding.reads_text(model, weights):
        return  # Nothing is compared with them, and such models are pooled in many ways.
    probes = _unit(embedding.embed(model, _probes(), weights))
    advice = "Name the model that made them, or leave out --embedded-by"
    if rows.shape[1] != probes.shape[1]:
        raise InputError(
            f"{label} has {rows.shape[1]:,} columns, but the embeddings of {model} have "
            f"{probes.shape[1]:,}. {advice}"
        )
    rows = _unit(rows[np.isfinite(rows).all(axis=1) & rows.any(axis=1)].astype(float))
    if not len(rows) or (cosine := np.median(rows @ _unit(probes.mean(axis=0)))) >= _IN_THE_CONE:
        return
    if not _is_noise(rows):
        raise InputError(
            f"{label} cannot hold the picture embeddings of {model}: their cosine with that model's own is "
            f"{cosine:z.2f}, and would be over {_IN_THE_CONE}. {advice}, and do not centre or reduce them"
        )
    log.warning("%s looks like random numbers, so what %s reads in it means nothing", label, model)


def _is_noise(rows: np.ndarray) -> bool:
    """As in a dry run with made-up numbers. Any model's embeddings of real pictures have likenesses."""
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    return len(cosines) > 0 and np.mean(cosines**2) * rows.shape[1] < _LIKE_NOISE


def _probes() -> list[np.ndarray]:
    """Blurs and speckles."""
    random = np.random.default_rng(0)
    return [random.integers(0, 256, (side, side, 3), np.uint8) for side in (2, 8, 64)]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
