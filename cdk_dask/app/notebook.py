"""Reaching the app from Jupyter, whose browser may be on another machine than its kernel."""

from __future__ import annotations

import os
from html import escape
from urllib.parse import urlsplit

# JupyterHub, a Jupyter server's kernel, and its terminal.
_SIGNS = ("JUPYTERHUB_SERVICE_PREFIX", "JPY_SESSION_NAME", "JUPYTER_SERVER_URL")

# Only the page knows its server's base path, and can try whether that server has the proxy.
_SCRIPT = """(async (box) => {
  const config = document.getElementById("jupyter-config-data");
  const base = config ? JSON.parse(config.textContent).baseUrl : document.body.dataset.baseUrl;
  if (!box || !base) return;
  const [frame, link, advice] = box.children;
  const proxied = base + box.dataset.path;
  frame.src = "about:blank";
  const works = await fetch(proxied + "icon.svg").then((response) => response.ok, () => false);
  frame.src = link.href = works ? proxied : box.dataset.direct;
  advice.hidden = works || ["127.0.0.1", "localhost", "[::1]"].includes(location.hostname);
})"""
_ADVICE = "If Jupyter runs on another machine, install jupyter-server-proxy there and start Jupyter again."


def is_under_jupyter() -> bool:
    return any(name in os.environ for name in _SIGNS)


def proxy_path(url: str) -> str:
    """Where jupyter-server-proxy offers `url`, below Jupyter's own address."""
    parts = urlsplit(url)
    return f"proxy/{parts.port}{parts.path}"


def cell_html(url: str) -> str:
    """A frame and a link. Both go through Jupyter's proxy where there is one, and else straight to `url`."""
    hub = os.environ.get("JUPYTERHUB_SERVICE_PREFIX")
    first, name = escape(hub + proxy_path(url) if hub else url), f"cdk-dask-{os.urandom(8).hex()}"
    return (
        f'<div id="{name}" data-path="{proxy_path(url)}" data-direct="{url}">'
        f'<iframe src="{first}" loading="lazy" title="cdk-dask" style="width:100%; height:46rem; border:0">'
        f'</iframe><a href="{first}" target="_blank" rel="noreferrer">Open in a tab of its own</a>'
        f'<p hidden>{_ADVICE}</p></div><script>{_SCRIPT}(document.getElementById("{name}"))</script>'
    )
