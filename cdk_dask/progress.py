"""How far a long step has got: a bar for people, and the latest figures for a job's status."""

from __future__ import annotations

import logging
import sys
from collections.abc import Collection, Iterator
from typing import ClassVar, TypeVar

from tqdm import tqdm

log = logging.getLogger("cdk_dask")
Item = TypeVar("Item")


class Progress:
    """A `stage` of `total` units, of which some may be `done` already. `latest` is the last one to begin."""

    latest: ClassVar[Progress | None] = None

    def __init__(self, stage: str, total: int = 0, done: int = 0, unit: str = "task") -> None:
        self.stage, self.total, self.done = stage, total, done
        notebook = "ipykernel" in sys.modules
        live = notebook or sys.stderr.isatty()  # a log file gets a line now and then, not a flicker
        self._bar = tqdm(
            desc=stage,
            total=total,
            initial=done,
            unit=unit,
            file=sys.stdout if notebook else sys.stderr,
            delay=0 if notebook and unit == "task" else 1 if live else 5,
            mininterval=0.2 if live else 10,
            disable=total == done or not log.isEnabledFor(logging.WARNING),
        )
        Progress.latest = self

    def update(self, count: int = 1) -> None:
        self.done += count
        self._bar.update(count)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def tracked(stage: str, items: Collection[Item], unit: str = "block") -> Iterator[Item]:
    with Progress(stage, len(items), unit=unit) as progress:
        for item in items:
            yield item
            progress.update()
