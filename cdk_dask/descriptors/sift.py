"""Dense SIFT in four colour spaces (van de Sande, Gevers and Snoek, 2010).

Neighbouring patches share their cells, so each cell is pooled once, by a filter over the whole image.
OpenCV's `SIFT.compute` pools every patch afresh and takes many times longer.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CELL = 2  # pixels
STEP = 2  # cells from one patch to the next
CELLS = 4  # along a patch's side
ORIENTATIONS = 8
SCALES = (1.0, 0.5)

_GREY = np.array([[0.299, 0.587, 0.114]], np.float32)
_OPPONENT = (np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])).astype(np.float32)
# Added to a patch's total gradient, in grey levels a pixel, so that noise in a clear sky stays small.
_FLAT = 3.0


def dense_sift(image: np.ndarray, view: str) -> list[np.ndarray]:
    """For each scale, rows x columns x (128 a channel) RootSIFT descriptors."""
    scaled = (cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for scale in SCALES)
    return [patches(_channels(picture, view)) for picture in scaled]


def patches(channels: np.ndarray) -> np.ndarray:
    """Descriptors as rows x columns x (channel, cell row, cell column, orientation)."""
    cells = np.array([cv2.merge([_pool(plane) for plane in _orientation_planes(one)]) for one in channels])
    windows = sliding_window_view(np.sqrt(cells, out=cells), (CELLS, CELLS, ORIENTATIONS), axis=(1, 2, 3))
    grid = np.moveaxis(windows[:, ::STEP, ::STEP], 0, 2).copy()
    roots = grid.reshape(*grid.shape[:3], -1)
    roots *= ((np.vecdot(roots, roots) + _FLAT * CELLS**2) ** -0.5)[..., None]
    return roots.reshape(*grid.shape[:2], -1)


def _channels(image: np.ndarray, view: str) -> np.ndarray:
    planes = np.ascontiguousarray(image.transpose(2, 0, 1), dtype=np.float32)
    if view == "rgb-sift":
        return planes
    channels = np.tensordot(_GREY if view == "sift" else _OPPONENT, planes, axes=1)
    if view == "c-sift":  # Dividing by intensity takes shading out of the two colour channels.
        channels[:2] *= 200 / (channels[2] + 20)
    return channels


def _orientation_planes(channel: np.ndarray) -> np.ndarray:
    """Write each gradient as a sum of the two nearest of eight directions, 45 degrees apart."""
    x = cv2.Sobel(channel, cv2.CV_32F, 1, 0, ksize=3, scale=1 / 8)
    y = cv2.Sobel(channel, cv2.CV_32F, 0, 1, ksize=3, scale=1 / 8)
    planes = np.empty((ORIENTATIONS, *channel.shape), np.float32)
    for quarter, (along, across) in enumerate([(x, y), (y, -x), (-x, -y), (-y, x)]):
        planes[2 * quarter] = along - np.abs(across)
        planes[2 * quarter + 1] = np.minimum(along, across) * np.float32(np.sqrt(2))
    return np.maximum(planes, 0, out=planes)


def _pool(plane: np.ndarray) -> np.ndarray:
    rows, columns = plane.shape[0] // CELL, plane.shape[1] // CELL
    return cv2.resize(plane[: rows * CELL, : columns * CELL], (columns, rows), interpolation=cv2.INTER_AREA)
