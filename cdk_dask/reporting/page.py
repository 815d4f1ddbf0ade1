"""Filling in the template. Every value is escaped, and the page may use only its own style and script."""

from __future__ import annotations

import base64
import hashlib
import math
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from cdk_dask import __version__
from cdk_dask.reporting.gallery import Gallery


def render(gallery: Gallery, **values: Any) -> str:
    # A class for each picture, so that an image in several lists is embedded once.
    numbers = {url: number for number, url in enumerate(dict.fromkeys(gallery.thumbnails.values()))}
    classes = {image: f"p{numbers[url]}" for image, url in gallery.thumbnails.items()}
    pictures = "".join(f".p{number}{{background-image:url({url})}}\n" for url, number in numbers.items())
    style, script = _asset("report.css") + pictures, _asset("report.js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return _template("report.html").render(
        values,
        gallery=gallery,
        classes=classes,
        policy=policy,
        style=Markup(style),
        script=Markup(script),
        version=__version__,
    )


def render_check(results: dict[str, Any], is_measured: bool) -> Markup:
    """The part about the app's Check. `is_measured` says that the page has measures against a truth."""
    return Markup(_template("check.html").render(results, is_measured=is_measured))


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": _shown, "duration": _duration}
    return environment.get_template(name)


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _shown(value: float, spec: str = ",") -> str:
    return "–" if math.isnan(value) else format(value, spec).replace("-", "−")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
