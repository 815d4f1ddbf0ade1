"""Changing one property of an XMP packet, with all else left as it is."""

import re
from collections.abc import Sequence
from copy import deepcopy
from itertools import groupby

from lxml import etree

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.xmp_fields import RDF, Field
from cdk_dask.readers.bookkeeping import Levels

TOOLKIT = "{adobe:ns:meta/}xmptk"
_EMPTY = b"""\
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="cdk-dask">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>
"""
_XML = "{http://www.w3.org/XML/1998/namespace}"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def new_packet() -> etree._Element:
    return etree.fromstring(_EMPTY)


def serialised(root: etree._Element) -> bytes:
    return etree.tostring(root.getroottree(), encoding="utf-8") + b"\n"


def clean(text: str) -> str:
    return _NOT_IN_XML.sub(" ", text).strip()


def properties(root: etree._Element | None) -> dict[str, etree._Element]:
    """Every property below `root`, known or not, by its tag. An attribute is given as an element."""
    found = {}
    for description in [] if root is None else xmp.descriptions(root):
        for tag, value in description.items():
            if tag.startswith("{") and not tag.startswith((RDF, _XML)):
                prefixes = {p: uri for p, uri in description.nsmap.items() if tag.startswith(f"{{{uri}}}")}
                found[tag] = etree.Element(tag, nsmap=prefixes)
                found[tag].text = value
        found |= {child.tag: child for child in description.iterchildren(etree.Element)}
    return found


def texts(element: etree._Element) -> list[str]:
    """All that a property says, in whichever of XMP's forms a program has saved it."""
    parts = list(element.iter(etree.Element))
    values = [value for part in parts for tag, value in part.items() if not tag.startswith((RDF, _XML))]
    return sorted(filter(None, (text.strip() for text in (*values, *(part.text or "" for part in parts)))))


def put(root: etree._Element, element: etree._Element) -> None:
    """A copy of this property, in place of any that `root` has."""
    for description in xmp.descriptions(root):
        description.attrib.pop(element.tag, None)
        for old in description.findall(element.tag):
            _remove(old)
    place, copy = _append(_description(root), "place"), deepcopy(element)
    copy.tail = place.tail
    place.getparent().replace(place, copy)


def set_values(root: etree._Element, field: Field, values: Sequence[str]) -> None:
    """Items that stay keep their place, their language and their qualifiers. With none, the field goes."""
    if field == xmp.ACDSEE and values:
        values = [f"<Categories>{_category_tree(sorted(map(field.levels, values)))}</Categories>"]
    wanted, missing, container = set(values), dict.fromkeys(values), None
    for description in xmp.descriptions(root):
        for tag in [tag for tag in description.attrib if _is(tag, field)]:
            del description.attrib[tag]
        for element in [child for child in description if _is(child.tag, field)]:
            for item in element.findall(f"*/{RDF}li"):
                value = xmp.value_of(item)
                is_repeat = value not in missing and not len(item) and not item.attrib
                # An item that says something which we cannot read is not ours to remove.
                if (value in wanted and not is_repeat) or (not value and texts(item)):
                    missing.pop(value, None)
                    container = item.getparent()
                else:
                    _remove(item)
            if element.find(f"*/{RDF}li") is None:
                _remove(element)
    if missing and container is None:
        container = _append(_description(root), field.tag, {field.prefix: xmp.NAMESPACES[field.prefix]})
        if not field.container:
            container.text = next(iter(missing))
            return
        container = _append(container, RDF + field.container)
    for value in missing:
        item = _append(container, f"{RDF}li")
        item.text = value
        if field.container == "Alt":
            item.set(f"{_XML}lang", "x-default")


def _is(tag: str, field: Field) -> bool:
    return tag == field.tag or xmp.BY_TAG.get(tag) == field


def _category_tree(paths: Sequence[Levels]) -> str:
    tree = ""
    for name, branch in groupby(filter(None, paths), lambda path: path[0]):
        below = [path[1:] for path in branch]
        tree += f'<Category Assigned="{int(() in below)}">{name}{_category_tree(below)}</Category>'
    return tree


def _description(root: etree._Element) -> etree._Element:
    return (xmp.descriptions(root) or [_append(xmp.graph_of(root), f"{RDF}Description")])[0]


def _append(parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None) -> etree._Element:
    """A last child on a line of its own."""
    indent = "\n" + " " * sum(1 for _ in parent.iterancestors())
    if (last := next(parent.iterchildren(reversed=True), None)) is not None:
        last.tail = indent + " "
    else:
        parent.text = indent + " "
    child = etree.SubElement(parent, tag, nsmap=namespaces)
    child.tail = indent
    return child


def _remove(element: etree._Element) -> None:
    if (previous := element.getprevious()) is not None:
        previous.tail = element.tail
    element.getparent().remove(element)
