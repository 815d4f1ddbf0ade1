"""The app's addresses, and the checks that every request passes first."""

from __future__ import annotations

import hmac
from concurrent.futures import Executor
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import msgspec
from tornado.httputil import split_host_and_port
from tornado.ioloop import IOLoop
from tornado.web import Application, HTTPError, RequestHandler

from cdk_dask.app.actions import ACTIONS, call
from cdk_dask.app.desk import SIDES, Desk
from cdk_dask.errors import CdkError

_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class Site:
    """Pictures have threads of their own, so that an answer never waits behind a page of them.

    `may_be_proxied` says that the app runs under Jupyter, whose proxy passes on the browser's own `Host`.
    """

    desk: Desk
    port: int
    token: str
    may_be_framed: bool
    may_be_proxied: bool
    action_threads: Executor
    picture_threads: Executor


def application(site: Site) -> Application:
    """The token is the first part of every path. A cookie would reach every other server on this host."""
    routes: list[Any] = [
        (rf"/[^/]+/api/({'|'.join(ACTIONS)})", _Action),
        (rf"/[^/]+/picture/({'|'.join(SIDES)})", _Picture),
        (r"/[^/]+/([^/]*)", _Asset),
        (r"/.*", _Elsewhere),
    ]
    return Application(routes, site=site, log_function=lambda handler: None)  # A log would hold the token.


class _Guarded(RequestHandler):
    @property
    def site(self) -> Site:
        return self.settings["site"]

    def set_default_headers(self) -> None:
        framing = "; frame-ancestors 'none'"
        if self.site.may_be_framed:  # By Jupyter's own page, or by an editor whose origin we cannot know.
            framing = "; frame-ancestors 'self'" if self._is_proxied() else ""
        self.set_header("Content-Security-Policy", _POLICY + framing)
        self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")

    def prepare(self) -> None:
        request = self.request
        is_proxied = self._is_proxied()
        if request.host_name not in _HOSTS and not is_proxied:
            raise HTTPError(403, "This app answers only at 127.0.0.1 or localhost.")
        own = [f"{scheme}://{request.host}" for scheme in ("http", "https")[: 1 + is_proxied]]
        if request.headers.get("Origin", own[0]) not in own:
            raise HTTPError(403, "This app answers only its own pages.")
        token = request.path.removeprefix("/").partition("/")[0]
        if not hmac.compare_digest(token.encode(), self.site.token.encode()):
            raise HTTPError(
                403, "Open the whole address that `cdk-dask serve` printed. Each start has a new one."
            )

    def _is_proxied(self) -> bool:
        """A page whose name was rebound to this machine can forge the header, but its `Host` has our port."""
        site, request = self.site, self.request
        return (
            site.may_be_proxied
            and request.headers.get("X-Forwarded-Context", "").endswith(f"/proxy/{site.port}")
            and (split_host_and_port(request.host)[1] or 80) != site.port
        )

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, HTTPError | CdkError):
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **details: Any) -> None:
        _, error, _ = details.get("exc_info", (None,) * 3)
        if isinstance(error, CdkError):
            self.set_status(400)
            message = str(error)
        elif isinstance(error, HTTPError):
            message = error.log_message or self._reason
        else:
            message = "The app met an error. Its terminal shows the details."
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(message.encode(errors="replace"))


class _Action(_Guarded):
    async def post(self, name: str) -> None:
        threads, desk = self.site.action_threads, self.site.desk
        result = await IOLoop.current().run_in_executor(threads, call, desk, name, self.request.body)
        self.set_header("Content-Type", "application/json")
        self.write(msgspec.json.encode(result, enc_hook=lambda number: number.item()))


class _Picture(_Guarded):
    async def get(self, size: str) -> None:
        threads, image = self.site.picture_threads, self.get_query_argument("id", strip=False)
        data = await IOLoop.current().run_in_executor(threads, self.site.desk.picture, image, size)
        if data is None:
            raise HTTPError(404, "The collection has no readable picture of that name.")
        self.set_header("Content-Type", "image/jpeg")
        self.set_header("Cache-Control", "private, max-age=600")
        self.write(data)


class _Asset(_Guarded):
    def get(self, name: str) -> None:
        name = name or "index.html"
        assets = {asset.name: asset for asset in (files(__package__) / "static").iterdir()}
        if name not in assets:
            raise HTTPError(404)
        self.set_header("Content-Type", f"{_TYPES[PurePath(name).suffix]}; charset=utf-8")
        self.write(assets[name].read_bytes())


class _Elsewhere(_Guarded):
    def get(self) -> None:
        if self.request.path != f"/{self.site.token}":
            raise HTTPError(404)
        self.redirect(f"/{self.site.token}/")
