"""The two views that count a code at each pixel: colour and local texture."""

import cv2
import numpy as np

BANDS = 3

_NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_NOISE = 3  # grey levels


def colour(image: np.ndarray) -> np.ndarray:
    """Square roots of joint HSV counts (12 x 4 x 4) in each horizontal band."""
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    counts = [
        cv2.calcHist([band], [0, 1, 2], None, [12, 4, 4], [0, 256] * 3) for band in np.array_split(hsv, BANDS)
    ]
    return np.sqrt(np.ravel(counts))


def texture(image: np.ndarray) -> np.ndarray:
    """Square roots of the counts of local binary patterns, at full, half and quarter size."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    parts = []
    for _ in range(3):
        patterns = binary_patterns(grey)
        parts.append(cv2.calcHist([patterns], [0], None, [256], [0, 256]) / patterns.size)
        grey = cv2.pyrDown(grey)
    return np.sqrt(np.ravel(parts))


def binary_patterns(grey: np.ndarray) -> np.ndarray:
    """For each inner pixel, a bit for each of its eight neighbours that is brighter by more than noise."""
    height, width = grey.shape
    threshold = np.minimum(grey[1:-1, 1:-1], 255 - _NOISE) + np.uint8(_NOISE)
    patterns = np.zeros_like(threshold)
    for bit, (down, right) in enumerate(_NEIGHBOURS):
        brighter = grey[1 + down : height - 1 + down, 1 + right : width - 1 + right] > threshold
        patterns |= brighter.view(np.uint8) * np.uint8(1 << bit)
    return patterns
