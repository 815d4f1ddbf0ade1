"""What the server refuses, and how it starts and stops."""

import io
import json
import shutil
import signal
import socket
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
import psutil
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.app import notebook
from cdk_dask.errors import InputError
from tests.app.client import IDS, NAMES, Client, RefusedError, command

ANSWER = json.dumps({"id": IDS[0], "concept": NAMES[0], "present": True})


def test_everything_needs_the_token(client, folder):
    for prefix in ("", "/guess", client.url.path[:-2], "/%C3%A9"):
        for path in ("/", "/main.js", f"/picture/small?id={quote(IDS[0])}"):
            assert client.request(prefix + path).status == 403
        assert client.request(f"{prefix}/api/answer", ANSWER).status >= 403
    assert not (folder / "answers.jsonl").exists()
    assert client.request(client.url.path[:-1]).getheader("Location") == client.url.path


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.invalid"},
        {"Host": "localhost.invalid", "Origin": "http://localhost.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(client, folder, headers):
    assert client.request("api/answer", ANSWER, headers).status == 403
    assert client.request("", None, headers).status == 403
    assert not (folder / "answers.jsonl").exists()


def test_a_forwarded_port_works_and_the_page_has_a_policy(client):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.request("api/answer", ANSWER, headers).status == 200
    page = client.request("")
    assert "default-src 'none'; script-src 'self';" in page.getheader("Content-Security-Policy")
    assert page.getheader("Referrer-Policy") == "no-referrer"


@pytest.mark.parametrize("is_under_jupyter", [False, True])
def test_jupyters_proxy_may_bring_its_own_host_and_a_rebound_name_may_not(
    folder, monkeypatch, is_under_jupyter
):
    monkeypatch.setattr(notebook, "is_under_jupyter", lambda: is_under_jupyter)
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/one/")
    with cdk_dask.serve(folder, wait=False) as app:
        client = Client(app.url)
        context = f"/user/one/proxy/{client.url.port}"
        assert f'<iframe src="{context}{client.url.path}"' in app._repr_html_()
        proxied = {"Host": "hub.invalid", "Origin": "https://hub.invalid", "X-Forwarded-Context": context}
        assert client.request("api/answer", ANSWER, proxied).status == (200 if is_under_jupyter else 403)
        rebound = f"hub.invalid:{client.url.port}"
        for changes in [
            {"Host": rebound, "Origin": f"http://{rebound}"},
            {"Origin": "https://other.invalid"},
            {"X-Forwarded-Context": ""},
        ]:
            assert client.request("api/answer", ANSWER, proxied | changes).status == 403
        assert client.request("/guess/api/answer", ANSWER, proxied).status == 403


def test_only_the_collections_pictures_are_served(client, original):
    Image.new("RGB", (9, 9)).save(original / "pictures/stranger.png")
    Image.new("RGB", (9, 9)).save(original / "outside.png")
    for name in ("stranger.png", "../outside.png", str(original / "outside.png"), ""):
        assert client.request(f"picture/large?id={quote(name)}").status == 404
    for name in ("..%2Fserver.py", "../server.py", "run.json"):
        assert client.request(name).status == 404
    served = Image.open(io.BytesIO(client.request(f"picture/large?id={quote(IDS[7])}").body))
    wanted = np.mean(Image.open(original / "pictures" / IDS[7]), axis=(0, 1))
    assert served.format == "JPEG" and np.mean(served, axis=(0, 1)) == pytest.approx(wanted, abs=3)


def test_pictures_that_moved_are_found_with_images(folder, original, tmp_path):
    (tmp_path / "moved/trip 0").mkdir(parents=True)
    shutil.copy(original / "pictures" / IDS[0], tmp_path / "moved" / IDS[0])
    with cdk_dask.serve(folder, images=tmp_path / "moved", wait=False) as app:
        statuses = [Client(app.url).request(f"picture/small?id={quote(image)}").status for image in IDS[:2]]
    assert statuses == [200, 404]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "nobody"}, "no photo “nobody”"),
        ({"concept": "owl"}, "no concept “owl”"),
        ({"present": "no"}, "not understood: “present” is"),
        ({"id": None}, "not understood"),
    ],
)
def test_a_bad_answer_gets_a_message_and_is_not_kept(client, folder, changes, message):
    with pytest.raises(RefusedError, match=f"400 .*{message}"):
        client.answer(**json.loads(ANSWER) | changes)
    assert not (folder / "answers.jsonl").exists()


def test_an_answer_that_cannot_be_written_is_not_acknowledged(client, folder):
    (folder / "answers.jsonl.lock").mkdir()
    with pytest.raises(RefusedError, match="answers.jsonl"):
        client.answer(**json.loads(ANSWER))
    assert client.overview()["answers"] == 0


def test_bad_starts_get_a_message(app, folder, tmp_path):
    for place, options, message in [
        (tmp_path / "absent", {}, "absent: no such folder"),
        (tmp_path, {}, "run.json"),
        ("memory://run", {}, "local folder"),
        (folder, {"images": tmp_path / "nowhere"}, "nowhere: no such folder"),
        (folder, {"port": 70_000}, "from 0 to 65535"),
        (folder, {"port": urlsplit(app.url).port}, "cannot listen on port"),
    ]:
        with pytest.raises(InputError, match=message):
            cdk_dask.serve(place, wait=False, **options)


def test_a_notebook_shows_a_frame_until_the_app_stops(app, client):
    assert f'<iframe src="{app.url}"' in app._repr_html_()
    assert "frame-ancestors" not in client.request("").getheader("Content-Security-Policy")
    app.stop()
    assert app._repr_html_() is None
    socket.create_server(("127.0.0.1", client.url.port)).close()  # The port is free again.


@pytest.mark.servers
def test_a_real_kernel_shows_the_app_and_goes_on(folder):
    import nbclient
    from nbformat.v4 import new_code_cell, new_notebook

    start = f"import cdk_dask\napp = cdk_dask.serve({str(folder)!r})\napp"
    ask = "from tests.app.client import Client\nClient(app.url).overview()['images']"
    notebook = new_notebook(cells=[new_code_cell(start), new_code_cell(ask)])
    nbclient.NotebookClient(notebook, timeout=120).execute(cwd=str(Path(__file__).parents[2]))
    shown, counted = (cell.outputs[-1].data for cell in notebook.cells)
    assert '<iframe src="http://127.0.0.1:' in shown["text/html"] and counted["text/plain"] == str(len(IDS))


def test_the_command_listens_on_loopback_alone_and_stops_cleanly(folder):
    with command(folder) as (process, url):
        sockets = psutil.Process(process.pid).net_connections()
        assert [tuple(each.laddr) for each in sockets] == [("127.0.0.1", urlsplit(url).port)]
        assert "frame-ancestors 'none'" in Client(url).request("").getheader("Content-Security-Policy")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
