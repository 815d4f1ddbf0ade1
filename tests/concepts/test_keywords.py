import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cdk_dask.matching import keywords
from cdk_dask.tags import TagLists


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["Cat", "CAT", "ｃａｔ", " cat "], ["cat"]),
        (["cats", "cat"], ["cat", "cats"]),
        (["Café", "cafe\u0301"], ["café"]),
        (["Statue of  Liberty", "the"], ["statue of liberty", "the"]),
        (["A dog runs in the park, with a ball."], ["ball", "dog", "park", "runs"]),
        (["nan", "null", "007", "", " "], ["007", "nan", "null"]),
        (["東京タワー"], ["東京タワー"]),
        (["黑猫在睡觉"], ["在睡", "猫在", "睡觉", "黑猫"]),
        (["काली बिल्ली सो रही"], ["काली", "बिल्ली", "रही", "सो"]),
    ],
)
def test_keywords_of_one_image(tags, expected):
    assert keywords(TagLists.from_lists([tags])).to_lists() == [expected]


def test_images_keep_their_rows():
    found = keywords(TagLists.from_lists([["Zoo", "ant"], [], ["it is what it is"], ["zoo"]]))
    assert found.vocabulary == ["ant", "zoo"]
    assert found.incidence.toarray().tolist() == [[True, True], [False, False], [False, False], [False, True]]
    assert keywords(TagLists.empty(3)).incidence.shape == (3, 0)


texts = st.text() | st.text("aİß ,'’´ŉ&ǰΐᾳ猫在ねネｰﾞแม่ำ\u0301\u0307\u200d\u200b🐕™+#", max_size=25)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.lists(texts, max_size=3), max_size=3))
def test_keywords_are_sorted_idempotent_and_independent_of_other_images(lists):
    once = keywords(TagLists.from_lists(lists))
    twice = keywords(once)
    assert once.vocabulary == sorted(set(once.vocabulary)) == twice.vocabulary
    assert once.to_lists() == twice.to_lists()
    assert once.to_lists() == [keywords(TagLists.from_lists([tags])).to_lists()[0] for tags in lists]
