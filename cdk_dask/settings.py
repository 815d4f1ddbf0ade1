"""What a user can choose about a training."""

from __future__ import annotations

import math
from dataclasses import dataclass

from cdk_dask.errors import InputError
from cdk_dask.kernels.context import check_context


@dataclass(frozen=True)
class Settings:
    """`run` is one of the paper's six, or None for the default recipe."""

    run: int | None = None
    gamma: float = 1.0
    iterations: int = 2
    folds: int = 10
    seed: int = 0
    threshold: float | None = None
    landmarks: int = 1280
    pool: int = 1500
    positives: int = 500
    max_keywords: int | None = None
    compact: bool | None = None

    def __post_init__(self) -> None:
        if self.run not in (None, 1, 2, 3, 4, 5, 6):
            raise InputError(f"run must be 1 to 6, or left out for the default recipe, not {self.run!r}")
        check_context(self.gamma, self.iterations)
        check_threshold(self.threshold)
        least = {"folds": 1, "seed": 0, "landmarks": 1, "pool": 2, "positives": 1, "max_keywords": 1}
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and not (value >= bound and value == int(value)):
                raise InputError(f"{name} must be a whole number, {bound} or more, not {value}")
        if self.folds > 1000:
            raise InputError(f"folds may be at most 1,000, not {self.folds:,}")

    @property
    def context(self) -> str | None:
        """How the kernel uses the tag graph: through the landmark "map", the "views" themselves, or not."""
        if self.run is None or self.run < 3 or not (self.gamma and self.iterations):
            return None
        return "map" if self.run < 5 else "views"

    @property
    def run_cutoff(self) -> float:
        return -0.5 if (self.run or 0) % 2 else -1.0


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"the threshold must be a finite number, not {threshold}")
