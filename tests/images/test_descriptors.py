import itertools
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cdk_dask import descriptors
from cdk_dask.descriptors import ALL_VIEWS, colour_texture, describe, gist, learn_codebook, sift, words
from cdk_dask.errors import InputError

WIDTHS = {"colour": 1728, "gist": 512, "texture": 1536} | dict.fromkeys(ALL_VIEWS[3:], 2048)


def blobs(seed, height=96, width=128):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def codebooks():
    sample = [blobs(seed) for seed in range(6)]
    return {view: learn_codebook(view, sample, 0) for view in ALL_VIEWS if descriptors.needs_codebook(view)}


def test_any_image_gives_a_usable_histogram_of_fixed_width(codebooks):
    images = [blobs(0, *size) for size in [(1, 1), (1, 384), (384, 2), (97, 131), (384, 384)]]
    images += [np.full((20, 20, 3), level, np.uint8) for level in (0, 255)] + [blobs(0)[::2, ::-1]]
    for view, rows in describe(images, ALL_VIEWS, codebooks).items():
        assert rows.shape == (len(images), WIDTHS[view]) and rows.dtype == np.float32
        assert np.isfinite(rows).all() and rows.min() >= 0 and rows.sum(axis=1).min() > 0
    assert describe([], ["gist"], {})["gist"].shape == (0, 512)


def test_rows_do_not_depend_on_the_batch_or_on_threads(codebooks):
    images = [blobs(seed) for seed in range(6)]
    together = describe(images, ALL_VIEWS, codebooks)
    with ThreadPoolExecutor(3) as pool:
        apart = list(pool.map(lambda image: describe([image], ALL_VIEWS, codebooks), images))
    for view in ALL_VIEWS:
        np.testing.assert_array_equal(together[view], [rows[view][0] for rows in apart])


def test_a_resized_copy_is_nearest_in_every_view(codebooks):
    images = [blobs(10, 288, 384), *(blobs(seed) for seed in range(10, 15))]
    for view, rows in describe(images, ALL_VIEWS, codebooks).items():
        rows = rows / rows.sum(axis=1, keepdims=True)
        assert np.minimum(rows[0], rows[1:]).sum(axis=1).argmax() == 0, view


def test_codebooks_follow_the_seed_and_need_only_one_pixel(codebooks):
    again, other = (learn_codebook("sift", map(blobs, range(6)), seed) for seed in (0, 1))
    assert np.array_equal(again, codebooks["sift"]) and not np.array_equal(again, other)
    tiny = learn_codebook("sift", [np.zeros((1, 1, 3), np.uint8)], 0)
    assert tiny.shape == again.shape and tiny.dtype == np.float32 and np.isfinite(tiny).all()


def test_wrong_requests_are_explained():
    with pytest.raises(InputError, match="unknown view 'hog'; the views are colour"):
        describe([blobs(0)], ["hog"], {})
    with pytest.raises(InputError, match="needs a codebook"):
        describe([blobs(0)], ["sift"], {})
    with pytest.raises(InputError, match="no readable image"):
        learn_codebook("sift", [], 0)


def test_sift_equals_a_pixel_by_pixel_computation():
    channel = blobs(1)[..., 0].astype(np.float32)
    sobel = np.outer([1, 2, 1], [-1, 0, 1]) / 8
    top, left = 3 * sift.STEP * sift.CELL, 5 * sift.STEP * sift.CELL
    cells = np.zeros((4, 4, 8))
    for y, x in itertools.product(range(4 * sift.CELL), repeat=2):
        around = channel[top + y - 1 : top + y + 2, left + x - 1 : left + x + 2]
        gradient = (around * sobel).sum(), (around * sobel.T).sum()
        bins = int(np.arctan2(gradient[1], gradient[0]) // (np.pi / 4)) + np.arange(2)
        shares = np.linalg.solve([np.cos(bins * np.pi / 4), np.sin(bins * np.pi / 4)], gradient)
        cells[y // sift.CELL, x // sift.CELL, bins % 8] += shares / sift.CELL**2
    expected = cells.ravel() / (cells.sum() + 16 * sift._FLAT)
    np.testing.assert_allclose(sift.patches(channel[None])[3, 5] ** 2, expected, atol=1e-6)


def test_colour_sifts_see_an_edge_that_grey_sift_cannot():
    image = np.full((64, 64, 3), (196, 0, 0), np.uint8)
    image[:, 32:] = (0, 100, 0)  # as bright as the red
    strongest = {view: sift.dense_sift(image, view)[0].max() for view in ALL_VIEWS[3:]}
    assert strongest.pop("sift") < 0.05 and min(strongest.values()) > 0.3


def test_word_counts_equal_a_full_nearest_neighbour_search(codebooks):
    grid = sift.dense_sift(blobs(20), "c-sift")[0][:21]
    distances = cdist(grid.reshape(-1, 384), codebooks["c-sift"][words.AXES :])
    nearest = distances.argmin(axis=1)
    expected = [np.bincount(part, minlength=words.WORDS) for part in [nearest, *nearest.reshape(3, -1)]]
    counts = words.Vocabulary(codebooks["c-sift"]).pyramid([grid])
    assert np.abs(counts - np.ravel(expected)).sum() <= 4  # one near tie may fall the other way in float32


def test_binary_patterns_equal_a_pixel_by_pixel_computation():
    grey = np.random.default_rng(0).integers(240, 256, (9, 11), dtype=np.uint8)
    for (y, x), pattern in np.ndenumerate(colour_texture.binary_patterns(grey)):
        around = grey[y : y + 3, x : x + 3].ravel().astype(int)
        assert pattern == (around[[0, 1, 2, 5, 8, 7, 6, 3]] - around[4] > 3) @ 2 ** np.arange(8)


def test_colour_counts_each_pixel_in_its_band():
    image = np.full((30, 10, 3), (255, 0, 0), np.uint8)
    image[20:] = (0, 20, 255)
    counts = colour_texture.colour(image).reshape(3, 12, 4, 4, 3) ** 2
    expected = np.zeros_like(counts)
    expected[0, 0, 3, 3], expected[1, 0, 3, 3], expected[2, 7, 3, 3] = (100, 0, 0), (90, 0, 10), (90, 0, 10)
    np.testing.assert_allclose(counts, expected, rtol=1e-5)


@pytest.mark.parametrize(("band", "orientation"), [(0, 0), (1, 2), (2, 4), (3, 7)])
def test_gist_finds_a_gratings_frequency_and_orientation(band, orientation):
    y, x = np.indices((gist.SIDE, gist.SIDE))
    angle = np.pi * orientation / 8
    wave = 128 + 100 * np.sin(2 * np.pi * gist.FREQUENCIES[band] * (x * np.cos(angle) + y * np.sin(angle)))
    energy = gist.gist(np.dstack([wave.astype(np.uint8)] * 3)).reshape(4, 8, 16).sum(axis=2)
    assert np.unravel_index(energy.argmax(), energy.shape) == (band, orientation)
