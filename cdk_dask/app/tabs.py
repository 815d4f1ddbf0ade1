"""What the server remembers of each open page: its steps, for Undo, and the questions that it has on show."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cdk_dask.app.session import Change
from cdk_dask.errors import InputError

_STEPS_KEPT = 500
_ABSENCE = 120  # seconds of silence, after which a tab's questions may go to another


class Conflict(InputError):
    """What a step would change is no longer as its page showed it."""


@dataclass
class Step:
    """One thing that a person did, about the `image` if any. `moved` holds the other images that followed."""

    title: str
    effect: str | None = ""  # None for work that only begins, which its own page reports
    undo: Callable[[], object] | None = None
    image: str | None = None
    moved: dict[str, Change] = field(default_factory=dict)


class Tab:
    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}  # that can be undone, oldest first
        self.news: dict[str, Any] | None = None
        self.questions: list[tuple[str, str]] = []
        self.checking: int | None = None  # the row of the picture in Check
        self.heard = time.monotonic()

    def took(self, name: str, step: Step) -> None:
        """Undo does not reach past a step that cannot be undone."""
        self.steps = dict(list(self.steps.items())[-_STEPS_KEPT:]) | {name: step} if step.undo else {}
        self.tell(name, step)

    def tell(self, name: str, step: Step) -> None:
        said, moved = f"{step.title}. {step.effect}".strip(), sum(each.size for each in step.moved.values())
        news = {"step": name, "said": said, "id": step.image, "moved": moved}
        self.news = None if step.effect is None else news

    def undo(self, name: str) -> None:
        """A step that never arrived, or was undone already, is left at that. No other takes its place."""
        if (step := self.steps.get(name)) and step.undo:
            try:
                step.undo()
            except Conflict:  # It can never be undone. After any other failure it can be tried again.
                del self.steps[name]
                self.news = None
                raise
            del self.steps[name]
            self.tell(
                name, Step(f"Undone: {step.title}", None if step.effect is None else "", image=step.image)
            )

    def state(self) -> dict[str, Any]:
        last = next(reversed(self.steps), None)
        return {"news": self.news, "undo": last and {"step": last, "title": self.steps[last].title}}


class Tabs(dict[str, Tab]):
    def hear(self, name: str) -> Tab:
        tab = self.setdefault(name, Tab())
        tab.heard = time.monotonic()
        return tab

    def beside(self, tab: Tab) -> list[Tab]:
        """The other tabs that are still open."""
        return [other for other in self.values() if other is not tab and other.heard > tab.heard - _ABSENCE]

    def step(self, name: str) -> Step | None:
        return next((tab.steps[name] for tab in self.values() if name in tab.steps), None)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
