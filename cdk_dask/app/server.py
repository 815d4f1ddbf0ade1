"""`serve`: start the app on this machine's loopback address, in a terminal or a notebook."""

from __future__ import annotations

import asyncio
import os
import secrets
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Thread

from fsspec.core import split_protocol
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from cdk_dask.app import notebook
from cdk_dask.app.desk import Desk
from cdk_dask.app.handlers import Site, application
from cdk_dask.archive.roots import Folders
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, label_of, locate

_LOOPBACK = "127.0.0.1"
_LARGEST_REQUEST = 16 << 20  # bytes


class App:
    """The running app, at `url`. A notebook shows it in the cell. `stop`, or the end of a `with`, ends it."""

    def __init__(self, desk: Desk, port: int, may_be_framed: bool) -> None:
        try:
            self._sockets = bind_sockets(port, _LOOPBACK)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another") from None
        port, token = self._sockets[0].getsockname()[1], secrets.token_hex(24)
        self.url = f"http://{_LOOPBACK}:{port}/{token}/"
        threads = ThreadPoolExecutor(8), ThreadPoolExecutor(4)
        self._site = Site(desk, port, token, may_be_framed, notebook.is_under_jupyter(), *threads)
        self._stopped: Future[None] = Future()
        # A loop of its own, since a notebook's stands still while a cell runs.
        self._thread = Thread(target=asyncio.run, args=[self._listen()], daemon=True)
        self._thread.start()
        self._site.action_threads.submit(desk.warm_up)

    def stop(self) -> None:
        """Every answer is already on disk. A refit that is under way is interrupted."""
        if not self._stopped.done():
            self._stopped.set_result(None)
            self._thread.join()
            for threads in (self._site.action_threads, self._site.picture_threads):
                threads.shutdown(cancel_futures=True)
            self._site.desk.close()

    async def _listen(self) -> None:
        server = HTTPServer(application(self._site), max_body_size=_LARGEST_REQUEST)
        server.add_sockets(self._sockets)
        await asyncio.wrap_future(self._stopped)
        server.stop()
        await server.close_all_connections()

    def __enter__(self) -> App:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return "The app has stopped." if self._stopped.done() else f"The app is at {self.url}"

    def _repr_html_(self) -> str | None:
        return None if self._stopped.done() else notebook.cell_html(self.url)


def serve(folder: PathLike, *, port: int = 0, images: Folders | None = None, wait: bool | None = None) -> App:
    """Open the app over `folder`, a local folder that `run` wrote.

    `port` is the port to listen on, by default any free one. `images` is the pictures' folder, by default the
    collection's. With `wait`, this prints the app's address and serves until Ctrl-C; without, it returns at
    once and serves in the background. It waits by default, except in a notebook.
    """
    if not 0 <= port < 2**16:
        raise InputError(f"the port must be from 0 to 65535, not {port}")
    if split_protocol(os.fspath(folder))[0] not in (None, "file"):  # Refused before it is opened.
        raise InputError(
            f"{label_of(folder)}: the app keeps its answers in a local folder; copy the run here"
        )
    fs, path = locate(folder)
    if not fs.isdir(path):
        raise InputError(f"{label_of(folder)}: no such folder")
    if wait is None:
        wait = "ipykernel" not in sys.modules
    app = App(Desk(Path(path), images), port, may_be_framed=not wait)
    if wait:
        with app, suppress(KeyboardInterrupt):
            lines = [f"Open {app.url}", "Each answer is saved as you give it. Ctrl-C stops the app."]
            if notebook.is_under_jupyter():
                lines.insert(
                    1, f"From another machine, add {notebook.proxy_path(app.url)} to Jupyter's address."
                )
            print("\n".join(lines), flush=True)
            while True:
                time.sleep(3600)
    return app
