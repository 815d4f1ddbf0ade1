import pytest

from cdk_dask.descriptors import DEFAULT_VIEWS, embedding
from cdk_dask.descriptors.choice import choose_views
from cdk_dask.errors import InputError

HAND_MADE = list(DEFAULT_VIEWS)


@pytest.fixture(autouse=True)
def as_for_users(monkeypatch):
    monkeypatch.delenv("CDK_DASK_EMBED")
    monkeypatch.setattr(embedding, "reads_text", lambda name: name != "vision")


@pytest.mark.parametrize(
    ("views", "embed", "chosen"),
    [
        (None, None, ([], embedding.DEFAULT_MODEL)),
        ("none", None, ([], embedding.DEFAULT_MODEL)),
        (None, "none", (HAND_MADE, None)),
        ("gist,colour,gist", None, (["gist", "colour"], None)),
        (None, "vision", (HAND_MADE, "vision")),
        ("none", "vision", ([], "vision")),
        (["gist"], "clip", (["gist"], "clip")),
    ],
)
def test_the_options(views, embed, chosen):
    assert choose_views(views, embed) == chosen


def test_something_must_describe_the_pictures():
    with pytest.raises(InputError, match="with no views"):
        choose_views("none", "none")


def test_the_environment_replaces_only_the_default(monkeypatch):
    monkeypatch.setenv("CDK_DASK_EMBED", "clip")
    assert choose_views(None, None) == ([], "clip")
    assert choose_views("gist", None) == (["gist"], None)
    assert choose_views(None, "none") == (HAND_MADE, None)
