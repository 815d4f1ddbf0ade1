"""What a job will need, worked out before any of it runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cdk_dask.cluster import worker_memory_for
from cdk_dask.errors import ClusterError, StoreError
from cdk_dask.store import Folder, unfinished_bytes

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Step:
    """`memory` is what one task needs, and `disk` what the job holds by the stage's end, in bytes."""

    stage: str
    tasks: int
    memory: int
    disk: int


@dataclass(frozen=True, repr=False)
class Plan:
    """`task_memory` is what the cluster allows a task. `advice` says how to ask for less."""

    steps: list[Step]
    task_memory: int
    store: Folder
    advice: str

    def check(self) -> None:
        """Refuse a plan that cannot fit."""
        largest = max(self.steps, key=lambda step: step.memory)
        if largest.memory > self.task_memory:
            raise ClusterError(
                f"a task of the stage '{largest.stage}' needs {size(largest.memory)}, but the workers allow "
                f"{size(self.task_memory)}. It would fit one-thread workers of "
                f"{size(worker_memory_for(largest.memory))} each; or {self.advice}"
            )
        needed, free = max(step.disk for step in self.steps), self.store.free_bytes()
        if free is not None and needed > free and needed > free + unfinished_bytes(self.store):
            raise StoreError(
                f"{self.store}: the job needs about {size(needed)} of disk, and {size(free)} is free. "
                f"Free some, choose another place, or {self.advice}"
            )

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        rows = [(step.stage, step.tasks, size(step.memory), size(step.disk)) for step in self.steps]
        return pd.DataFrame(rows, columns=["stage", "tasks", "memory a task", "disk"])

    def __repr__(self) -> str:
        return f"{self.to_frame().to_string(index=False)}\nThe workers allow {size(self.task_memory)} a task."

    def _repr_html_(self) -> str:
        return (
            f"{self.to_frame().to_html(index=False)}<p>The workers allow {size(self.task_memory)} a task.</p>"
        )


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{-(-count // 1e6):.0f} MB"
