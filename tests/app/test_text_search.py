"""Search by description, with a stand-in for the text tower."""

import pytest

from tests.app.client import RefusedError


def test_without_such_a_model_the_app_says_what_is_missing(client):
    with pytest.raises(RefusedError, match="image-text model"):
        client.pictures(source={"kind": "described", "text": "a red cat"})
