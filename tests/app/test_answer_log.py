"""The file of answers: nothing acknowledged is lost, whoever writes and wherever a write is cut."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cdk_dask.answers.log import AnswerLog
from cdk_dask.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.jsonl"


def test_the_last_answer_stands_and_readers_see_each_others(path):
    first, second = AnswerLog(path), AnswerLog(path)
    assert first.answers() == {}
    first.append("a\n.jpg", "café", True)
    second.append("b", "sky", True)
    assert first.news() == {("a\n.jpg", "café"): True, ("b", "sky"): True}
    second.append("a\n.jpg", "café", False)
    second.append("b", "sky", None)
    assert first.news() == second.answers() == {("a\n.jpg", "café"): False, ("b", "sky"): None}
    assert first.news() == {}


def test_writers_at_once_lose_nothing(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: AnswerLog(path).append(str(number), "sky", True), range(24)))
    assert AnswerLog(path).answers() == {(str(number), "sky"): True for number in range(24)}


def test_a_write_cut_at_any_byte_costs_only_itself(path):
    AnswerLog(path).append("a", "sky", True)
    line = path.read_bytes()
    for length in range(1, len(line) - 1):
        path.write_bytes(line + line.replace(b'"a"', b'"b"')[:length])
        log = AnswerLog(path)
        assert log.answers() == {("a", "sky"): True}
        log.append("c", "sky", False)
        assert log.answers() == AnswerLog(path).answers() == {("a", "sky"): True, ("c", "sky"): False}


def test_answers_follow_images_that_swap_names(path):
    log = AnswerLog(path)
    for image, present in (("a", True), ("b", False), ("c", True)):
        log.append(image, "sky", present)
    log.rename({"a": "b", "b": "a", "c": "d", "e": "f"})
    wanted = {"a": False, "b": True, "c": None, "d": True}
    assert AnswerLog(path).answers() == {(image, "sky"): answer for image, answer in wanted.items()}


@pytest.mark.parametrize("line", ["a,sky,yes", '{"id": "a", "concept": "sky", "present": "yes"}', "[]"])
def test_a_line_that_is_no_answer_is_named(path, line):
    AnswerLog(path).append("a", "sky", True)
    path.write_text(f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match="answers.jsonl, line 2"):
        AnswerLog(path).answers()
