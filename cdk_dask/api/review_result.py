"""What `review` returns: the table to fill in, and how often its lists are right."""

from __future__ import annotations

import re
from dataclasses import dataclass

import pandas as pd

from cdk_dask.answers.tables import QUESTION
from cdk_dask.display import as_html, as_text
from cdk_dask.readers.sources import PathLike
from cdk_dask.writers import format_of, write_table

LISTS = ("missing", "wrong")
JUDGED = 50
_SHOWN = 10
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet takes for a number, a date or a truth value, and saves in another form.
_CONVERTED = re.compile(
    rf"(?![1-9]\d{{0,10}}$|0$)(?=.*\d)(?:[\d\s.,:/%$€£()et+-]|{_MONTH}|[ap]m)+|true|false", re.IGNORECASE
)


@dataclass(frozen=True, eq=False, repr=False)
class Review:
    """`table` has the columns `list`, `id`, `concept`, `score`, `present` and `tags`.

    The list is "missing", "wrong", "question", or "reviewed" for an answer that the model holds. `judged`
    holds, for the first 50 rows of each list, how many were right and how many the truth covers.
    """

    table: pd.DataFrame
    judged: dict[str, tuple[int, int]]

    @property
    def missing(self) -> pd.DataFrame:
        return self._list("missing")

    @property
    def wrong(self) -> pd.DataFrame:
        return self._list("wrong")

    @property
    def questions(self) -> pd.DataFrame:
        """Their `list` tells `train` that the answers were asked for."""
        return self._list(QUESTION).assign(list=QUESTION)

    @property
    def precision(self) -> dict[str, float | None]:
        """Each list's precision at 50: empty without a truth, and None if that covers none of the rows."""
        return {name: right / known if known else None for name, (right, known) in self.judged.items()}

    def to_frame(self) -> pd.DataFrame:
        """A copy of the table, to fill in and give to `train` as `corrections`."""
        return self.table.copy()

    def write(self, path: PathLike, overwrite: bool = False) -> None:
        table = self.to_frame()
        if format_of(path) != "parquet":
            table[["id", "concept"]] = table[["id", "concept"]].map(_kept_as_text)
        write_table(table, path, overwrite)

    def notes(self) -> list[str]:
        notes = [f"{len(self.missing):,} likely missing tags and {len(self.wrong):,} likely wrong ones."]
        if len(self.questions):
            notes = [f"{len(self.questions):,} questions, the most useful first."]
        if reviewed := len(self._list("reviewed")):
            notes.append(f"The table ends with the {reviewed:,} answers that the model holds.")
        for name, (right, known) in self.judged.items():
            figure = f"{right / known:.1%} ({right} of {known})" if known else "the truth covers none of them"
            notes.append(f"Precision at {JUDGED}, {name} tags: {figure}.")
        return notes

    def _list(self, name: str) -> pd.DataFrame:
        return self.table.loc[self.table["list"] == name, ["id", "concept", "score", "tags"]]

    def _parts(self) -> list[str | pd.DataFrame]:
        parts: list[str | pd.DataFrame] = [*self.notes()]
        for name in (*LISTS, QUESTION):
            if len(rows := self._list(name).head(_SHOWN)):
                parts += [f"The likeliest {name} tags:" if name in LISTS else "The first ones:", rows]
        return parts

    def __repr__(self) -> str:
        return as_text(*self._parts())

    def _repr_html_(self) -> str:
        return as_html(*self._parts())


def _kept_as_text(name: str) -> str:
    return f"'{name}" if _CONVERTED.fullmatch(name) else name
