"""What a picture's regions add to the text score, and where they saw it.

One embedding of a picture describes its subject. A concept's regional score comes from its text scores over
the regions, each weighing by its share of the picture: their mean, which finds what is spread out, and their
soft maximum, which finds what is small. Its excess over the pooled score is high where the concept is there
but is not the subject.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from cdk_dask.collection.view_rows import RegionReader
from cdk_dask.collection.views import REGION_ROWS, spans
from cdk_dask.descriptors.regions import MOST_REGIONS, Regions, rotated

WEIGHT = 0.6  # of the excess in the text score. Answers move it for each concept.
MEAN_SLOPE, PEAK_SLOPE = 0.3, 0.7  # of the mean and of the soft maximum in the regional score
SHARPNESS = 2.0  # of the soft maximum
NOISE = 0.6  # the variance of regions that is taken for noise, as a share of that along a usual axis
PRIOR_IMAGES = 30  # the covariance of regions is drawn towards a round one, as by so many pictures

_IMAGES_AT_ONCE = 16  # whose regions then stay in the processor's cache
# A patch is marked if its score reaches this share of the picture's best, and more than chance gives.
_MARKED_SHARE, _LEAST_MARKED = 0.7, 3.0
_MARK_SHARPNESS, _MARK_BLUR = 3.0, 0.6  # The blur, in patches, lets lone ones fade.


def filtered(directions: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Texts' `directions`, for use on regions like those of a `sample` of pictures. They keep their lengths.

    A Wiener filter damps the axes along which regions hardly vary. Much of a broad word lies along those, so
    `animals` or `indoor` would otherwise score too low. The result is in the basis of stored regions.
    """
    turned = rotated(directions)
    found = Regions.decode(sample, directions.shape[1])
    vectors = found.vectors[found.shares > 0]
    vectors -= vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    relative = variances.clip(0) / max(variances.mean(), 1e-12) + PRIOR_IMAGES / len(sample)
    damped = (turned @ axes * (relative / (relative + NOISE))) @ axes.T
    return damped * (np.linalg.norm(turned, axis=1) / np.linalg.norm(damped, axis=1).clip(1e-12))[:, None]


def regional_scores(read: RegionReader, images: int, directions: np.ndarray) -> np.ndarray:
    """Images x `directions`. Those are in the basis of stored regions, and scaled to give scores."""
    scores = np.empty((images, len(directions)), np.float32)
    for chunk in spans(images, REGION_ROWS):
        stored, found = read(chunk), scores[chunk]
        for band in spans(len(stored), _IMAGES_AT_ONCE):
            regions = Regions.decode(stored[band], directions.shape[1])
            shares = regions.shares[:, None]
            each = regions.vectors.reshape(-1, directions.shape[1]) @ directions.T
            each = each.reshape(*regions.shares.shape, -1)
            peak = np.log(shares @ np.exp(SHARPNESS * each)) / SHARPNESS
            found[band] = (MEAN_SLOPE * (shares @ each) + PEAK_SLOPE * peak)[:, 0]
    return scores


def memory(columns: int, concepts: int) -> int:
    """The most bytes that `regional_scores` needs beside its result."""
    return MOST_REGIONS * (2 * REGION_ROWS * columns + 12 * _IMAGES_AT_ONCE * (columns + concepts))


def marks(stored: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each cell of a grid over one picture: how plainly it shows the scaled `direction`."""
    from scipy.ndimage import gaussian_filter  # slow to import, and scoring does without it

    regions = Regions.decode(stored, len(direction))
    scores = gaussian_filter((regions.vectors[0] @ rotated(direction))[regions.places[0]], _MARK_BLUR)
    return expit(_MARK_SHARPNESS * (scores - max(_MARKED_SHARE * scores.max(), _LEAST_MARKED)))
