"""What a job will need, worked out before any of it runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cdk_dask.cluster import worker_memory_for
from cdk_dask.display import as_html, as_text
from cdk_dask.errors import ClusterError, StoreError
from cdk_dask.store import Folder, unfinished_bytes

if TYPE_CHECKING:
    import pandas as pd

BUFFERS = 30 << 20  # for any task: chunks on their way in and out, index lists and the like


@dataclass(frozen=True)
class Cost:
    """A stage's tasks. In bytes: the named `parts` of one task's memory, and the disk it fills and frees."""

    stage: str
    tasks: int
    parts: dict[str, int]
    written: int = 0
    freed: int = 0
    shrinks_with: str | None = None  # the block size that would lower its memory

    @property
    def memory(self) -> int:
        return sum(self.parts.values()) + BUFFERS


@dataclass(frozen=True, repr=False)
class Plan:
    """`task_memory` is what the cluster allows a task. `advice` says how to ask for less."""

    costs: list[Cost]
    task_memory: int
    store: Folder
    advice: str

    def check(self) -> None:
        """Refuse a plan that cannot fit."""
        largest = max((cost for cost in self.costs if cost.tasks), key=lambda cost: cost.memory)
        if largest.memory > self.task_memory:
            raise ClusterError(
                f"a task of the stage '{largest.stage}' needs {size(largest.memory)}, but the workers allow "
                f"{size(self.task_memory)}. It would fit one-thread workers of "
                f"{size(worker_memory_for(largest.memory))} each; or {self.advice}"
            )
        needed, free = max(self.disk()), self.store.free_bytes()
        if free is not None and needed > free and needed > free + unfinished_bytes(self.store):
            raise StoreError(
                f"{self.store}: the job needs about {size(needed)} of disk, and {size(free)} is free. "
                f"Free some, choose another place, or {self.advice}"
            )

    def to_frame(self) -> pd.DataFrame:
        """Each stage's tasks, the memory of one of them, and the most disk that the job then holds."""
        import pandas as pd

        stages = self.to_dict()["stages"]
        rows = [(each["stage"], each["tasks"], size(each["memory"]), size(each["disk"])) for each in stages]
        return pd.DataFrame(rows, columns=["stage", "tasks", "memory a task", "disk"])

    def to_dict(self) -> dict[str, Any]:
        """As `to_frame`, in bytes and ready for JSON."""
        stages = [
            {"stage": cost.stage, "tasks": int(cost.tasks), "memory": int(cost.memory), "disk": int(disk)}
            for cost, disk in zip(self.costs, self.disk(), strict=True)
            if cost.tasks
        ]
        return {"model": str(self.store), "task_memory": self.task_memory, "stages": stages}

    def disk(self) -> list[int]:
        """The most that the job holds during each stage. Histograms compress, and this counts them whole."""
        peaks, held = [], 0
        for cost in self.costs:
            peaks.append(held + cost.written)
            held += cost.written - cost.freed
        return peaks

    def __repr__(self) -> str:
        return as_text(self.to_frame(), f"The workers allow {size(self.task_memory)} a task.")

    def _repr_html_(self) -> str:
        return as_html(self.to_frame(), f"The workers allow {size(self.task_memory)} a task.")


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{-(-count // 1e6):.0f} MB"
