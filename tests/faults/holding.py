"""A worker's preload. It logs each task that runs, and holds a chosen one between its blocks and its record.

The folder in `FAULTS` gets `started` and `held`. `SVMs 2` in its file `hold` holds the second SVM task.
"""

import os
import time
from pathlib import Path

from cdk_dask.store import Work

FOLDER = Path(os.environ.get("FAULTS", ""))
once = Work.once


def is_chosen():
    if not (FOLDER / "hold").exists():
        return False
    stage, count = (FOLDER / "hold").read_text().split()
    return sum(name.startswith(stage) for name in (FOLDER / "started").read_text().split()) == int(count)


def watched_once(work, task, action):
    def watched():
        with (FOLDER / "started").open("a") as log:
            print(task, file=log)
        result = action()
        if is_chosen():
            (FOLDER / "hold").unlink()
            (FOLDER / "held").touch()
            while Path(str(work.permit)).exists():  # until another writer has the store
                time.sleep(0.05)
        return result

    return once(work, task, watched)


def dask_setup(worker):
    Work.once = watched_once
