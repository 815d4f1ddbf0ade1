"""Downloads, from a stand-in for the hub on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cdk_dask.descriptors.checkpoint import _PINNED, DEFAULT_MODEL
from tests.images.tiny_models import save_siglip

COMMIT = _PINNED[DEFAULT_MODEL]
# Prints what becomes of each line of its input.
CLIENT = """
import huggingface_hub.constants, sys, time
huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE = 1  # what arrives is kept at once
time.sleep = lambda seconds: None
from cdk_dask.descriptors.embedding import DEFAULT_MODEL, embed_texts
for text in sys.stdin:
    try:
        print(embed_texts(DEFAULT_MODEL, [text]).shape, flush=True)
    except ValueError as error:
        print(error, flush=True)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        name, start = path.rpartition("/")[2], int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        hub.asked.append((self.command, path, start))
        digests = {file: hashlib.sha256(data).hexdigest() for file, data in hub.files.items()}
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(hub.files[n]), "oid": digests[n]} for n in digests
            ]
            body = json.dumps(listed).encode()
        elif path.startswith("/api/"):
            body = json.dumps(
                {"id": "x", "sha": COMMIT, "siblings": [{"rfilename": n} for n in digests]}
            ).encode()
        else:
            body = hub.files[name]
        status, body = hub.faults.get(name, lambda *reply: reply)(206 if start else 200, body[start:])
        self.send_response(status)
        size = len(hub.files[name]) - start if name in hub.files and status < 300 else len(body)
        for header in {"Content-Length": size, "X-Repo-Commit": COMMIT, "ETag": digests.get(name)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD, log_message = do_GET, lambda *_: None


@pytest.fixture
def hub(tmp_path):
    save_siglip(tmp_path / "model")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {file.name: file.read_bytes() for file in (tmp_path / "model").iterdir()}
        server.asked, server.faults = [], {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        variables |= {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_DISABLE_XET": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", CLIENT], env=variables, **pipes) as client:
            (limit := threading.Timer(120, client.kill)).start()

            def attempt():
                server.asked.clear()
                print("cat", file=client.stdin, flush=True)
                return client.stdout.readline().strip()

            server.attempt = attempt
            yield server
            limit.cancel()
        server.shutdown()


def test_a_broken_download_goes_on_from_where_it_stopped(hub):
    weights = hub.files["model.safetensors"]
    hub.faults = {"model.safetensors": lambda status, body: (status, bytes(len(body)))}
    assert "arrived damaged" in hub.attempt()

    # The line drops half way, and stays down.
    hub.faults = {
        "model.safetensors": lambda s, body: (s, body[: len(body) // 2]) if s == 200 else (403, b"")
    }
    assert "Try again" in hub.attempt()

    hub.faults = {"tokenizer.json": lambda *_: (403, b"")}
    assert "Try again" in hub.attempt()
    assert [start for verb, path, start in hub.asked if verb == "GET" and "safetensors" in path] == [
        len(weights) // 2
    ]

    hub.faults = {}
    assert hub.attempt() == "(1, 32)"
    assert all(COMMIT in path and "safetensors" not in path for _, path, _ in hub.asked)
    assert hub.attempt() == "(1, 32)" and not hub.asked
