"""The file of answers: nothing acknowledged is lost, whoever writes and wherever a write is cut."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cdk_dask.answers.log import AnswerLog
from cdk_dask.errors import InputError
from tests.app.client import logged


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.jsonl"


def test_readers_see_each_others_lines_and_a_repeated_one_counts_again(path):
    first, second = AnswerLog(path), AnswerLog(path)
    said = [("a\n.jpg", "café", present, 2**64 - 1) for present in (True, None, True)]
    for line in said:
        assert len(first.lines()) < 3
        second.append(*line)
    assert [(each.id, each.concept, each.present, each.key) for each in first.lines().values()] == said
    assert first.lines() == second.lines()


def test_lines_of_format_2_follow_its_notes_of_new_names(path):
    for image, present in (("a", True), ("b", False), ("c", True), ("d", None)):
        AnswerLog(path).append(image, "sky", present)
    path.write_text(path.read_text() + '{"renamed": {"a": "b", "b": "a", "c": "d"}}\n')
    assert logged(path) == {("a", "sky"): False, ("b", "sky"): True, ("d", "sky"): True}


def test_writers_at_once_lose_nothing(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: AnswerLog(path).append(str(number), "sky", True), range(24)))
    assert logged(path) == {(str(number), "sky"): True for number in range(24)}


def test_a_write_cut_at_any_byte_costs_only_itself(path):
    AnswerLog(path).append("a", "sky", True)
    line = path.read_bytes()
    for length in range(1, len(line) - 1):
        path.write_bytes(line + line.replace(b'"a"', b'"b"')[:length])
        log = AnswerLog(path)
        assert [each.id for each in log.lines().values()] == ["a"]
        log.append("c", "sky", False)
        assert len(log.lines()) == 2 and logged(path) == {("a", "sky"): True, ("c", "sky"): False}


@pytest.mark.parametrize("line", ["a,sky,yes", '{"id": "a", "concept": "sky", "present": "yes"}', "[]"])
def test_a_line_that_is_no_answer_is_named(path, line):
    AnswerLog(path).append("a", "sky", True)
    path.write_text(f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match="answers.jsonl, line 2"):
        logged(path)
