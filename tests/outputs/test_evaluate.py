import json

import numpy as np
import pytest

from benchmarks.truth import truth_matrix
from cdk_dask.annotations import Annotations
from cdk_dask.api.evaluate import evaluate
from cdk_dask.errors import InputError
from cdk_dask.writers import open_writer

CONCEPTS = ["cat", "dog", "plant life"]
SCORES = np.array([[2, 1, -1], [1, -1, -2], [-3, -2, -1]])
RESULT = Annotations(["a.jpg", "-b", "007"], CONCEPTS, SCORES, SCORES > 0)
TRUTH = {"007": [], "-b": ["Cat", "plant_life"], "a": ["dog", "zebra"]}


def test_the_measures_of_a_case_worked_out_on_paper():
    found = evaluate(RESULT, TRUTH, seen=["cat"])
    assert found.map_by_image == pytest.approx((1 / 2 + (1 + 2 / 3) / 2) / 2)
    assert found.map_by_concept == pytest.approx((1 / 2 + 1 + 1 / 3) / 3)
    assert found.mf_samples == pytest.approx(2 / 3)
    assert found.mf_concepts == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert found.mf_concepts_unseen == pytest.approx(1 / 2)
    assert (found.precision_at_5, found.recall_at_5, found.f1_at_5, found.n_plus) == pytest.approx(
        (1 / 3, 1, 0.5, 3)
    )
    assert (found.images, found.images_without_truth, found.ignored_names) == (3, 1, ["zebra"])
    assert found.by_concept.loc["cat"].tolist() == pytest.approx([1 / 2, 1 / 2, 1, 2 / 3, 1, 2])
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["n_plus"] == found.to_frame().n_plus[0]
    assert "66.7%" in repr(found)


@pytest.mark.parametrize("format", ["csv", "parquet", "imageclef"])
def test_a_file_measures_the_same(tmp_path, format):
    with open_writer(tmp_path / "out", format, CONCEPTS) as writer:
        writer.write(RESULT)
    assert evaluate(tmp_path / "out", TRUTH, CONCEPTS).to_dict() == evaluate(RESULT, TRUTH).to_dict()


def test_concepts_choose_the_columns():
    assert evaluate(RESULT, TRUTH, ["dog"]).map_by_concept == 1
    with pytest.raises(InputError, match="no scores for 1 of the concepts, such as 'bird'"):
        evaluate(RESULT, TRUTH, ["dog", "bird"])


def test_missing_ids_are_counted_on_either_side():
    with pytest.raises(InputError, match="2 of the 3 annotated images are missing.*'-b'"):
        evaluate(RESULT, {"a": ["dog"]})
    with pytest.raises(InputError, match="1 of the 3 images in the truth are missing.*'007'"):
        evaluate(RESULT[:2], TRUTH)
    assert evaluate(RESULT, {"a": ["dog"], "z": ["cat"]}, partial=True).map_by_image == 1 / 2
    with pytest.raises(InputError, match="3 of the 3 annotated"):
        evaluate(RESULT, {"z": ["cat"]}, partial=True)


def test_truth_about_other_concepts_is_refused():
    with pytest.raises(InputError, match="None of the names.*Katze"):
        evaluate(RESULT, [["Katze"], [], []])


def test_the_truth_matrix_tells_unlisted_images_from_empty_ones():
    true, listed = truth_matrix(TRUTH, ["007", "new", "a"], CONCEPTS)
    assert true.tolist() == [[False] * 3, [False] * 3, [False, True, False]]
    assert listed.tolist() == [True, False, True]


def test_spaces_separate_concepts_only_where_they_make_lists():
    assert truth_matrix({"a": "cat dog", "b": "dog"}, ["a"], CONCEPTS)[0].tolist() == [[True, True, False]]
    assert truth_matrix({"a": "hot dog", "b": "cat"}, ["a", "b"], CONCEPTS)[0][:, 1].tolist() == [
        False,
        False,
    ]


def test_annotations_as_tables():
    assert RESULT.to_frame().concepts.tolist() == [["cat", "dog"], ["cat"], []]
    assert RESULT.scores_frame().loc["-b", "dog"] == -1
    assert RESULT.top("plant life", 2).id.tolist() == ["a.jpg", "007"]
    np.testing.assert_array_equal(RESULT.to_dask().compute(), SCORES)
    with pytest.raises(InputError, match="'bird' is not one of"):
        RESULT.top("bird")


def test_annotations_refuse_wrong_arrays():
    with pytest.raises(InputError, match="'a' for 'cat' is not finite"):
        Annotations(["a"], ["cat"], [[np.nan]], [[False]])
    with pytest.raises(InputError, match="do not fit"):
        Annotations(["a", "b"], ["cat"], [[1]], [[False]])


def test_users_text_stays_text_in_a_notebook():
    result = Annotations(["<img>"], ["<b>"], [[1]], [[True]])
    page = result._repr_html_() + evaluate(result, [["<b>", "<i>"]])._repr_html_()
    for name in ("img", "b", "i"):
        assert f"&lt;{name}&gt;" in page
        assert f"<{name}>" not in page
