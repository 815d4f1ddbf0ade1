"""Telling people's keywords from those that we wrote, since a model must not learn from its predictions."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from cdk_dask.readers.bookkeeping import Levels

# Our keywords are filed under this parent. As a plain keyword, it says that a file holds some of ours.
KEYWORD_ROOT = "cdk-dask (machine-made)"


class Keywords(NamedTuple):
    """One file's keywords, by who made them. One of ours is its levels below our parent, joined by `|`."""

    flat: list[str]
    paths: list[Levels]
    ours: set[str]

    @property
    def tags(self) -> list[str]:
        """People's keywords, with every level of a hierarchy."""
        return list(dict.fromkeys([*self.flat, *(level for path in self.paths for level in path)]))


class Memory(NamedTuple):
    """What is known of a file beyond its keywords. Each is asked only if those leave a doubt."""

    ever: Callable[[], Collection[str]] = tuple  # ours that it may hold, if only their parent is left
    written: Callable[[], Collection[str]] = tuple  # what we put into this very file, if even that has gone
    is_filed: Callable[[str], bool] = lambda keyword: "|" in keyword  # we put it in the owner's tree too
    is_theirs: Callable[[str], bool] = lambda word: False  # this plain word was there before ours


def sort_keywords(flat: Sequence[str], paths: Sequence[Levels], memory: Memory) -> Keywords:
    """`flat` and `paths` are one file's."""
    counts, flattened = Counter(map(spelling, flat)), (KEYWORD_ROOT,) in paths
    levels = {level for path in paths for level in path}
    ours = {keyword for path in paths if (keyword := below_root(path))}
    copies = {tuple(k.split("|")) for k in ours if tuple(k.split("|")) in paths and memory.is_filed(k)}
    # A second plain parent is in a field such as IPTC's, which may hold keywords that were withdrawn since.
    if counts[KEYWORD_ROOT] > bool(ours) or (flattened and not ours and counts[KEYWORD_ROOT]):
        ours |= {keyword for keyword in memory.ever() if leaf(keyword) in counts}
    # With no trace of the parent, only the whole set is ours. A part of it is a person's choice.
    elif not ours and counts.keys() - levels and {*map(leaf, whole := memory.written())} <= counts.keys():
        ours = {keyword for keyword in whole if counts[leaf(keyword)] == 1 and leaf(keyword) not in levels}
    leaves = Counter(map(leaf, ours))
    # darktable and Lightroom list every level of a path among the plain keywords.
    whole_paths = (path for path in (keyword.split("|") for keyword in ours) if counts.keys() >= {*path})
    words = {*leaves, *(level for path in whole_paths for level in path)}
    # A program that makes a hierarchy from plain keywords puts ours at the top, beside their parent.
    copies |= {(word,) for word in words if flattened}
    their_paths = [path for path in paths if path and KEYWORD_ROOT not in path and path not in copies]
    theirs = {level for path in their_paths for level in path} | set(filter(memory.is_theirs, words))
    # Each copy of our keywords brings one parent along, so a word that is there more often is a person's too.
    theirs |= {word for word, times in leaves.items() if counts[word] > times * counts[KEYWORD_ROOT] > 0}
    left_out = (words - theirs) | {KEYWORD_ROOT}
    return Keywords([word for word in flat if spelling(word) not in left_out], their_paths, ours)


def below_root(path: Levels) -> str:
    """The keyword of ours that this `path` is, or nothing. A person may have moved our whole branch."""
    return "|".join(path[path.index(KEYWORD_ROOT) + 1 :]) if KEYWORD_ROOT in path else ""


def leaf(keyword: str) -> str:
    return keyword.rpartition("|")[2]


def spelling(word: str) -> str:
    """The `word` as a level reads. Where a slash parts levels, Immich writes `AC|DC` and digiKam `AC\\DC`."""
    return word.replace("|", "/").replace("\\", "/")
