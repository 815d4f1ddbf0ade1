"""The answers that wait for a run folder's model: those of the app, and those of reviewed tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cdk_dask.answers.answers import Answer, Answers, Renaming
from cdk_dask.answers.log import ANSWERS, RECEIPT, AnswerLog, KeysByName
from cdk_dask.answers.tables import read_corrections
from cdk_dask.collection.collection import Collection
from cdk_dask.store import Folder, fingerprint
from cdk_dask.writers import Output


@dataclass(frozen=True)
class Inbox:
    """A name means the picture that has it in the run on show, whose keys `shown` gives.

    `taken_in` holds the receipts for tables, where a run of format 2 kept them.
    """

    folder: Folder
    tables: Sequence[Any]
    shown: KeysByName
    taken_in: Sequence[str] = ()

    def emptied_into(
        self, held: Answers, source: Collection, concepts: Sequence[str], forget: bool
    ) -> Answers:
        """The `held` answers, and those that they have no receipt for. `forget` sets the log aside."""
        if forget and ANSWERS in self.folder.names():
            Output(str(self.folder / ANSWERS)).set_aside("is to be forgotten")
        last_seen = {each.id: each.key for each in held.all if each.key}
        lines = self._lines(lambda names: last_seen | {**self.shown(names)})
        # The same command brings the same table next month, when its names may be other photos'.
        said = {
            (each.id, each.concept): each for each in read_corrections(self.tables, source.rows, concepts)
        }
        rows = {fingerprint(pair, each.present): each for pair, each in said.items()}
        taken = held.receipts or set(self.taken_in if held.all else ())
        tabled = [each for receipt, each in rows.items() if receipt not in taken]
        if tabled and source.picture_folders:
            keys = self.shown({each.id for each in tabled})
            tabled = [each._replace(key=keys.get(each.id, 0)) for each in tabled]
        # The app's answer is taken for the later one, but a table can withdraw it.
        logged = [each for receipt, each in lines.items() if receipt not in taken]
        news = [*tabled, *logged, *(each for each in tabled if each.present is None)]
        kept = {receipt for receipt in taken if receipt.startswith(RECEIPT) or not rows}
        return held.updated(source, news, {*kept, *rows, *lines})

    def bound_after(self, work: Iterable[Any]) -> Iterator[Any]:
        """Lines that come during this `work` are still about the run on show, which it is to replace."""
        yield from work
        self._lines(self.shown)

    def _lines(self, keys_of: KeysByName) -> Mapping[str, Answer | Renaming]:
        if not self.folder.is_local:
            return {}
        (log := AnswerLog(str(self.folder / ANSWERS))).bind(keys_of)
        return log.lines()
