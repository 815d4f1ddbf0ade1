"""The demo: the whole job, on pictures that it draws."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from cdk_dask.demo_pictures import draw_collection
from cdk_dask.errors import InputError
from cdk_dask.workflow.results import Outcome
from cdk_dask.workflow.run import run

NOTE = "The demo's pictures and tags are synthetic. Its measures show that the job runs, not how good it is."
_MARK = "SYNTHETIC.txt"


def run_demo(folder: str | os.PathLike[str], **cluster: Any) -> Outcome:
    """`folder` is new, empty, or holds an earlier demo."""
    if "://" in os.fspath(folder):
        raise InputError("the demo draws its pictures in a local folder, not at a URL")
    root = Path(folder)
    try:
        if not (root / _MARK).exists() and root.exists() and any(root.iterdir()):
            raise InputError(f"{root} is not empty; give the demo a new folder")
        if not (root / _MARK).exists() or not (root / _MARK).read_text():
            root.mkdir(parents=True, exist_ok=True)
            (root / _MARK).touch()  # filled last, so that an interrupted drawing starts again
            draw_collection(root)
            (root / _MARK).write_text(NOTE + "\n")
    except OSError as error:
        raise InputError(f"cannot draw the demo in {root}: {error.strerror}") from None
    tables = {"tags": root / "tags.csv", "concepts": root / "concepts.txt", "truth": root / "truth.csv"}
    return run(images=root / "train", out=root, embed="none", compare=True, note=NOTE, **tables, **cluster)  # type: ignore[arg-type]
