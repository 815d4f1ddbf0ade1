"""`annotate` of pictures that are given one by one equals that of their folder."""

import io

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.errors import InputError
from tests.run_folder.album import album, draw, run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return run(album(tmp_path_factory.mktemp("album")), inline=True).model


@pytest.fixture
def paths(tmp_path):
    draw(tmp_path, "a", "red", 200), draw(tmp_path, "b", "blue", 201)
    return sorted((tmp_path / "photos").iterdir())


KINDS = {
    "path": lambda path: path,
    "text": str,
    "bytes": lambda path: path.read_bytes(),
    "file": lambda path: io.BytesIO(path.read_bytes()),
    "PIL": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "array": lambda path: np.array(Image.open(io.BytesIO(path.read_bytes()))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_alone_and_in_a_list(model, paths, kind):
    def same(found, expected):
        np.testing.assert_allclose(found.scores, expected, atol=1e-6)

    make, folder = KINDS[kind], paths[0].parent
    plain = model.annotate(images=folder)
    told = model.annotate(images=folder, captions={"a.png": "a blue thing", "b.png": ""}).scores
    assert plain.assigned_lists() == [["red"], ["blue"]] and told[0, 1] > plain.scores[0, 1] + 0.01
    same(found := model.annotate(images=map(make, paths)), plain.scores)
    assert found.ids == (list(map(str, paths)) if kind in ("path", "text") else ["0", "1"])
    same(model.annotate(images=[make(each) for each in paths], captions=["a blue thing", ""]), told)
    same(model.annotate(images={"x": make(paths[0])}, captions={"x": "a blue thing"}), told[:1])
    same(found := model.annotate(images=make(paths[0]), captions="a blue thing", ids="x"), told[:1])
    assert found.ids == ["x"]
    tagged = model.annotate(images=folder, tags={"a.png": ["blue", "thing"], "b.png": []}).scores
    same(model.annotate(images=make(paths[0]), tags=["blue", "thing"]), tagged[:1])


def test_a_path_brings_its_sidecars_and_a_pil_image_is_left_alone(model, paths):
    plain = model.annotate(images=paths[0]).scores
    paths[0].with_suffix(".txt").write_text("blue")
    found = model.annotate(images=paths).scores
    np.testing.assert_allclose(found, model.annotate(images=paths[0].parent).scores, atol=1e-6)
    assert found[0, 1] > plain[0, 1]
    Image.new("RGB", (2000, 1600), "red").save(data := io.BytesIO(), "JPEG")
    model.annotate(images=(image := Image.open(data)))
    assert image.size == (2000, 1600)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"images": [b"junk"]}, "the picture '0' cannot be read: not an image"),
        ({"images": "lost.jpg"}, "lost.jpg"),
        ({"images": []}, "given nothing"),
        ({"images": [b"x", 3]}, "given 3"),
        ({"images": np.zeros((4, 4, 3))}, "arrays of uint8"),
        ({"images": [b"x", b"y"], "ids": ["a"]}, "2 pictures, but 1 ids"),
        ({"images": b"x", "features": np.ones(3)}, "no other input"),
    ],
)
def test_bad_input_is_named(model, given, message):
    with pytest.raises(InputError, match=message):
        cdk_dask.annotate(model, **given)
