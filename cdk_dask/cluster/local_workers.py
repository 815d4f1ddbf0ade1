"""A program: `dask worker`, ended when its standard input closes, as it does however the client dies.

Its arguments are a temporary folder to remove then, and `dask worker`'s own.
"""

import os
import shutil
import sys
import threading


def _end_with_client(folder: str) -> None:
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)  # Dask's worker processes end with their parent


if __name__ == "__main__":
    import dask

    dask.config.update(dask.config.config, dask.config.deserialize(os.environ.pop("CDK_DASK_WORKER_CONFIG")))

    from distributed.cli.dask_worker import main

    threading.Thread(target=_end_with_client, args=[sys.argv[1]], daemon=True).start()
    main(sys.argv[2:])
