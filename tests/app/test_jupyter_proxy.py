"""The app in a real JupyterLab, which the browser knows by another name than the app does."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.app.pages import button
from tests.report.browser import expect

pytestmark = pytest.mark.servers
BASE = "/user/one/"
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@contextmanager
def jupyter_lab(root, token):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    places = {f"JUPYTER_{kind}_DIR": str(root / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    words = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
    ]
    words += [
        f"--ServerApp.base_url={BASE}",
        "--ServerApp.allow_remote_access=True",
        "--ServerApp.port_retries=0",
    ]
    environment = os.environ | places | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(
        [*words, *OFFLINE], cwd=root, env=environment, stderr=subprocess.PIPE, text=True
    ) as lab:
        try:
            assert any("is running at" in line for line in lab.stderr)
            yield port
        finally:
            for process in [*psutil.Process(lab.pid).children(recursive=True), lab]:
                process.kill()


def test_the_app_works_through_jupyters_proxy(browser, folder, tmp_path):
    from nbformat import v4, write

    cell = v4.new_code_cell(f"import cdk_dask\ncdk_dask.serve({str(folder)!r})")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    write(v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "app.ipynb")
    token = secrets.token_hex(16)
    with (
        jupyter_lab(tmp_path, token) as port,
        browser.new_context(viewport={"width": 1300, "height": 1100}) as window,
    ):
        page, origin = (
            window.new_page(),
            f"http://hub.localhost:{port}",
        )  # Chromium takes it for the loopback.
        page.goto(f"{origin}{BASE}doc/tree/app.ipynb?token={token}")
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=120_000)
        page.locator(".jp-Cell .cm-content").click()
        page.keyboard.press("Control+Enter")
        frame = page.frame_locator(".jp-OutputArea iframe")
        button(frame, "Yes").click(timeout=120_000)
        expect(frame.get_by_role("status")).to_contain_text("Yes for")
        address = page.get_by_role("link", name="Open in a tab of its own").evaluate("link => link.href")
        assert (
            address.startswith(f"{origin}{BASE}proxy/")
            and '"present": true' in (folder / "answers.jsonl").read_text()
        )

        # Both guards hold: the app's token, and Jupyter's login.
        assert page.evaluate("url => fetch(url).then(reply => reply.status)", f"{address[:-2]}/") == 403
        with browser.new_context() as stranger:
            (other := stranger.new_page()).goto(address)
            assert f"{BASE}login" in other.url
