"""GIST (Oliva and Torralba, 2001): the energy of oriented band-pass filters on a 4 x 4 grid."""

from functools import cache

import cv2
import numpy as np
from scipy import fft

SIDE = 80
MARGIN = 8  # Mirrored, so that the FFT does not join opposite edges.
GRID = 4
FREQUENCIES = (0.3, 0.16, 0.088, 0.047)  # cycles a pixel
ORIENTATIONS = 8


def gist(image: np.ndarray) -> np.ndarray:
    """Mean response by frequency, orientation, grid row and grid column: 512 values."""
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(grey, MARGIN, MARGIN, MARGIN, MARGIN, cv2.BORDER_REFLECT)
    spectrum = fft.fft2(_even_contrast(padded.astype(np.float32)))
    responses = np.abs(fft.ifft2(spectrum * _filters(), overwrite_x=True))
    inner = responses[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    cell_means = np.repeat(np.eye(GRID, dtype=np.float32), SIDE // GRID, axis=1) * (GRID / SIDE)
    # The floor gives a blank image a flat histogram in place of rounding noise.
    return (cell_means @ inner @ cell_means.T).ravel() + 1e-4


def _even_contrast(grey: np.ndarray) -> np.ndarray:
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 5)
    return detail / (10 + np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 5)))


@cache
def _filters() -> np.ndarray:
    """Gabor-like transfer functions: a Gaussian in radial frequency times a Gaussian in angle."""
    axis = fft.fftfreq(SIDE + 2 * MARGIN)
    plane = axis[None, :] + 1j * axis[:, None]
    return np.array(
        [
            np.exp(-3.5 * (np.abs(plane) / frequency - 1) ** 2 - 2 * np.pi * np.angle(plane / direction) ** 2)
            for frequency in FREQUENCIES
            for direction in np.exp(1j * np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS)
        ],
        dtype=np.float32,
    )
