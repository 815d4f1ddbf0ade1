import numpy as np
import pytest

from cdk_dask.descriptors.embedding import describe
from cdk_dask.descriptors.regions import DEFAULT_REGIONS, Regions, encode_regions, rotated
from tests.images.tiny_models import save_siglip


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize("width", [768, 301])
def test_regions_equal_a_plain_ward_merge_to_within_their_rounding(width):
    rng = np.random.default_rng(0)
    tokens, places = rng.normal(size=(9, width)), rng.permutation(np.arange(20) % 9).reshape(4, 5)
    tokens[:, 7] += 20  # real embeddings have such a column
    patches, groups = unit(tokens)[places.ravel()], [[patch] for patch in range(20)]

    def cost(a, b):
        return np.sum((patches[a].mean(0) - patches[b].mean(0)) ** 2) / (1 / len(a) + 1 / len(b))

    while len(groups) > 4:
        _, a, b = min((cost(a, b), a, b) for n, a in enumerate(groups) for b in groups[:n])
        groups = [group for group in groups if group not in (a, b)] + [a + b]

    found = Regions.decode(encode_regions(np.float32([tokens]), places[None], 4), width)
    assert found.places.shape == (1, 4, 5)
    for group in groups:
        [region] = set(found.places.ravel()[group])
        assert found.shares[0, region] == pytest.approx(len(group) / 20)
        assert found.vectors[0, region] @ rotated(unit(patches[group].mean(0))) > 0.985


def test_the_rotation_keeps_cosines_and_never_changes():
    turned = rotated(np.eye(6))
    np.testing.assert_allclose(turned @ turned.T, np.eye(6), atol=1e-6)
    assert np.sign(turned[:, 0]).tolist() == [-1, 1, -1, -1, 1, -1]


def test_the_default_takes_under_12_kb_and_a_plain_picture_has_one_region():
    rows = encode_regions(np.ones((1, 96, 768), np.float32), np.zeros((1, 14, 14), int), DEFAULT_REGIONS)
    assert rows.nbytes <= 12_000
    assert sorted(Regions.decode(rows, 768).shares[0])[-2:] == [0, pytest.approx(1)]


def test_regions_follow_the_picture_through_the_tower(tmp_path):
    picture = np.zeros((56, 56, 3), np.uint8)
    picture[:16, 24:] = 255, 0, 0
    _, rows = describe(save_siglip(tmp_path), [picture], regions=2)
    [places] = Regions.decode(rows, 32).places
    np.testing.assert_array_equal(places == places[0, -1], picture[::4, ::4, 0] > 0)
