from html.parser import HTMLParser

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import cdk_dask
from tests.synthetic import CONCEPTS, synthetic

MARKUP = "<u>$a$&lt"
OURS = {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each kind of result, with markup in the ids, the tags, a view and a concept."""
    folder, data = tmp_path_factory.mktemp("displays"), synthetic(40)
    ids = [MARKUP + name for name in data.ids]
    tags = [[MARKUP if tag == "cat" else tag for tag in words] for words in data.tags.values()]
    concepts = [MARKUP, *CONCEPTS[1:]]
    collection = cdk_dask.ingest(folder / "c", {MARKUP: data.features["view0"]}, ids=ids, tags=tags)
    model = cdk_dask.train(collection, concepts, folder / "m", run=3, folds=2, inline=True)
    annotations = cdk_dask.annotate(model, collection)
    return {
        "collection": collection,
        "model": model,
        "plan": cdk_dask.train(collection, concepts, folder / MARKUP, dry_run=True, inline=True),
        "annotations": annotations,
        "measures": cdk_dask.evaluate(annotations, [["dog", f"{MARKUP}other"]] * 40),
        "review": cdk_dask.review(model, collection),
        "explanation": cdk_dask.explain(model, collection, ids[0], MARKUP),
    }


@pytest.mark.parametrize("kind", ["collection", "model", "annotations", "measures", "review", "explanation"])
def test_users_text_stays_text(results, kind):
    page = Page(results[kind]._repr_html_())
    assert MARKUP in page.text
    assert {"table"} <= {tag for tag, _ in page.elements} <= OURS
    assert "mathjax_ignore" in page.elements[0][1].get("class", "")


def test_a_plan_shows_its_stages(results):
    assert "SVMs" in Page(results["plan"]._repr_html_()).text


def test_results_come_as_frames_and_dask_arrays(results):
    for result in results.values():
        assert isinstance(result.to_frame(), pd.DataFrame) and len(result.to_frame())
    scores, features = results["annotations"].to_dask(), results["collection"].features(MARKUP)
    assert isinstance(scores, da.Array) and isinstance(features, da.Array)
    np.testing.assert_array_equal(scores.compute(), results["annotations"].scores_frame())
    np.testing.assert_allclose(features.sum(axis=1).compute(), 1, atol=1e-3)
