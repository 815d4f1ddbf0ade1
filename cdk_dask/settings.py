"""What a user can choose about a training. Options, job files and the estimator are all made from this."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Final, Literal

from cdk_dask.errors import InputError

AUTO: Final = "auto"


@dataclass(frozen=True)
class Rule:
    """A setting's type, help and bounds. It affects only these `runs`, or every recipe if there are none."""

    kind: type
    help: str
    least: int | None = None
    most: int | None = None
    runs: tuple[int, ...] = ()
    needs_folds: bool = False
    auto: bool = False  # whether "auto" is allowed too

    def parse(self, text: str) -> Any:
        """A value from a command line's `text`."""
        return text if self.auto and text == AUTO else self.kind(text)

    def check(self, name: str, value: Any) -> None:
        """Refuse a `value` of another type, or out of bounds."""
        if self.auto and isinstance(value, str) and value == AUTO:
            return
        least, most = -math.inf if self.least is None else self.least, self.most or math.inf
        number: Any = value if isinstance(value, Real) else math.nan
        if (
            abs(number) < 1e300
            and least <= number <= most
            and (self.kind is float or number == self.kind(number))
        ):
            return
        expected = {int: "a whole number", float: "a finite number", bool: "true or false"}[self.kind]
        if self.least is not None:
            expected += f", {least} to {most:,}" if self.most else f", {least} or more"
        raise InputError(f"{name} must be {expected}{', or auto' * self.auto}, not {value!r}")


def _setting(default: Any, *rule: Any, **limits: Any) -> Any:
    return field(default=default, metadata={"rule": Rule(*rule, **limits)})


_WITH_CONTEXT = (3, 4, 5, 6)


@dataclass(frozen=True)
class Settings:
    """`Settings.chosen` builds these from a user's choices; the constructor takes a stored model's."""

    run: int | None = _setting(None, int, "One of the paper's runs, in place of the default recipe.", 1, 6)
    gamma: float | Literal["auto"] = _setting(
        AUTO,
        float,
        "The weight of the context; auto sets it from the data.",
        0,
        runs=_WITH_CONTEXT,
        auto=True,
    )
    iterations: int = _setting(2, int, "Iterations of the context kernel.", 0, runs=_WITH_CONTEXT)
    folds: int = _setting(10, int, "SVMs averaged for each concept.", 1, 1000)
    seed: int = _setting(0, int, "Fixes the result.", 0)
    threshold: float | None = _setting(None, float, "One cut-off in place of the model's own.")
    landmarks: int = _setting(1280, int, "Images that stand for all others in the context.", 1, runs=(3, 4))
    pool: int = _setting(1500, int, "Random images in a fold, shared by all concepts.", 2, needs_folds=True)
    positives: int = _setting(500, int, "A concept's positives in a fold.", 1, needs_folds=True)
    max_keywords: int | None = _setting(None, int, "Keep the commonest keywords.", 1, runs=_WITH_CONTEXT)
    compact: bool | None = _setting(
        None, bool, "Keep score tables in place of support images, as large collections do by default."
    )

    def __post_init__(self) -> None:
        for name, rule in RULES.items():
            if (value := getattr(self, name)) is not None:
                rule.check(name, value)

    @staticmethod
    def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings that `options` gives, as plain Python values, and the other options. None is unset."""
        given = {name: value for name, value in options.items() if value is not None}
        chosen = {name: given.pop(name) for name in RULES if name in given}
        return {name: v.item() if getattr(v, "ndim", 1) == 0 else v for name, v in chosen.items()}, given

    @classmethod
    def chosen(cls, chosen: Mapping[str, Any], compare: bool = False) -> Settings:
        """Refuses a choice with no effect. With `compare`, all the paper's runs are trained too."""
        settings = cls(**chosen)
        for name in chosen:
            if (cause := settings._idle(name)) and not (compare and RULES[name].runs):
                raise InputError(f"--{name.replace('_', '-')} has no effect {cause}; leave it out")
        return settings

    @classmethod
    def effective(cls, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """`chosen`, without what has no effect on its recipe."""
        return {name: value for name, value in chosen.items() if not cls(**chosen)._idle(name)}

    def _idle(self, name: str) -> str | None:
        rule = RULES[name]
        if rule.runs and self.run not in rule.runs:
            recipe = f"run {self.run}" if self.run else "the default recipe"
            return f"on {recipe}, only on --run {rule.runs[0]} to {rule.runs[-1]}"
        return "with one fold, which holds every image" if rule.needs_folds and self.folds == 1 else None

    @classmethod
    def help(cls, name: str) -> str:
        """What the setting `name` does, the runs that it affects, and its default."""
        rule, default = RULES[name], getattr(cls, name)
        runs = f" Runs {rule.runs[0]} to {rule.runs[-1]}." if rule.runs else ""
        return rule.help + runs + ("" if default is None else f"  [default: {default}]")

    @classmethod
    def describe(cls) -> str:
        """A line for each setting, indented for a function's docstring."""
        return "\n".join(f"    `{name}`: {cls.help(name)}" for name in RULES)

    @property
    def has_context(self) -> bool:
        return self.run in _WITH_CONTEXT and bool(self.gamma and self.iterations)

    @property
    def run_cutoff(self) -> float:
        return -0.5 if (self.run or 0) % 2 else -1.0


RULES: dict[str, Rule] = {each.name: each.metadata["rule"] for each in fields(Settings)}


def check_threshold(threshold: float | None) -> None:
    if threshold is not None:
        RULES["threshold"].check("the threshold", threshold)
