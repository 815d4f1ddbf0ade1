"""Reading a report back without a browser."""

import base64
import io
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
from PIL import Image

from cdk_dask import Annotations

MARKUP = "</script></style><script>alert(2)</script><b>{{ 7 * 7 }}"
NAMES = ["<i>cat</i>", 'dog" onclick="alert(3)', "boat &lt 'ship'", "<!-- tree"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self._tree = path.read_text(encoding="utf-8"), TreeBuilder()
        self.feed(self.source)
        self.root = self._tree.close()

    def handle_starttag(self, tag, attrs):
        self._tree.start(tag, dict(attrs))
        if tag in ("meta", "link", "br"):
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def section(self, name):
        return self.root.find(f".//section[@id='{name}']")

    def tiles(self):
        return {text(tile[0]): text(tile[1]) for tile in self.root.find(".//dl")}

    def charts(self):
        return {text(figure[0]): bars(figure) for figure in self.root.iter("figure")}

    def table(self):
        """By concept, then by heading."""
        lines = (row for row in self.section("concepts").iter("tr") if row.get("class") != "groups")
        titles, *rows = ([text(cell) for cell in row] for row in lines)
        return {row[0]: dict(zip(titles[1:], row[1:], strict=True)) for row in rows}

    def lists(self):
        """By concept, then by kind: the list's items."""
        return {
            text(article.find(".//bdi")): {kind.get("class"): list(kind.iter("li")) for kind in article[1]}
            for article in self.root.iter("article")
        }

    def pictures(self):
        """By class."""
        found = re.findall(r"\.(p\d+)\{background-image:url\(data:image/webp;base64,(.*?)\)", self.source)
        return {name: Image.open(io.BytesIO(base64.b64decode(data))) for name, data in found}


def text(element):
    return " ".join("".join(element.itertext()).split())


def bars(element):
    """By name: the value shown, and the bar's length."""
    return {text(row[0]): (text(row[2]), row.find(".//rect").get("width")) for row in element.iter("tr")}


def id_of(item):
    return item[0].get("title")


def random_annotations(ids, concepts):
    scores = np.random.default_rng(0).random((len(ids), concepts))
    return Annotations(ids, [f"concept {n}" for n in range(concepts)], scores, scores > 0.7)
