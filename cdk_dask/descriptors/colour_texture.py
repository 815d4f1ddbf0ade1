"""The two views that count a code at each pixel: colour and local texture."""

import cv2
import numpy as np

BANDS = 3

_NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_NOISE, _TEXTURED, _EDGE = 3, 8, 32  # differences in grey level


def colour(image: np.ndarray) -> np.ndarray:
    """Square roots of joint HSV counts in each horizontal band; smooth, textured and edge pixels apart."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    kind = (contrast > _TEXTURED).astype(np.uint8) + (contrast > _EDGE)
    codes = cv2.merge([cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL), kind])
    counts = [
        cv2.calcHist([band], [0, 1, 2, 3], None, [12, 4, 4, 3], [0, 256] * 3 + [0, 3])
        for band in np.array_split(codes, BANDS)
    ]
    return np.sqrt(np.ravel(counts))


def texture(image: np.ndarray) -> np.ndarray:
    """Square roots of the shares of local binary patterns in each horizontal band, at full and half size."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    shares = [
        cv2.calcHist([band], [0], None, [256], [0, 256]) / band.size
        for scaled in (grey, cv2.pyrDown(grey))
        for band in np.array_split(binary_patterns(scaled), BANDS)
    ]
    return np.sqrt(np.ravel(shares))


def binary_patterns(grey: np.ndarray) -> np.ndarray:
    """For each inner pixel, a bit for each of its eight neighbours that is brighter by more than noise."""
    height, width = grey.shape
    threshold = np.minimum(grey[1:-1, 1:-1], 255 - _NOISE) + np.uint8(_NOISE)
    patterns = np.zeros_like(threshold)
    for bit, (down, right) in enumerate(_NEIGHBOURS):
        brighter = grey[1 + down : height - 1 + down, 1 + right : width - 1 + right] > threshold
        patterns |= brighter.view(np.uint8) * np.uint8(1 << bit)
    return patterns
