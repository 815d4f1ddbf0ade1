"""One XMP sidecar's content: our keywords beside a person's own, with all else left as it is."""

import re
from collections.abc import Iterable, Sequence

from lxml import etree

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.keywords import Keywords, KeywordSource, spelling
from cdk_dask.archive.xmp_fields import KEYWORD_ROOT, RDF, Field, Fields

EMPTY = b"""\
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="cdk-dask">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>
"""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def as_keyword(concept: str) -> str:
    """The `concept` as it reads once it is in a sidecar."""
    return " ".join(_clean(concept).split())


def is_editable(content: bytes) -> bool:
    root = xmp.parse_xmp(content)
    return root is not None and xmp.graph_of(root) is not None


def merged(
    content: bytes | None, name: str, sources: Sequence[KeywordSource], ours: Sequence[str], mark: bool
) -> bytes:
    """The sidecar `name` with exactly these keywords of `ours`.

    `content` is the sidecar now, if there is one. `sources` are the photo's files, whose keywords and details
    are copied in, since a program that finds a sidecar may look no further. `mark` adds our parent as a
    plain keyword.
    """
    root = xmp.parse_xmp(content or EMPTY)
    assert root is not None
    here = next((source for source in sources if source.file.id == name), None)
    before = xmp.read_fields(root)
    own = _own_values(here) if here else {}
    offered = _keyword_values(source.keywords for source in sources) | _details(sources)
    added, spelt = _our_values(ours, mark), set(map(spelling, ours))
    after: Fields = {xmp.COPIED: []}
    for field, values in offered.items():
        kept = dict.fromkeys(own.get(field, ()))
        wanted = [] if kept and field in xmp.DETAILS else [value for value in values if value not in kept]
        deleted = set(xmp.copies(before, field)).difference(before.get(field, ()))  # by a person: not again
        after[field] = [*kept, *(value for value in wanted if value not in deleted), *added.get(field, ())]
        # A path to a word that we use too proves that it is also a person's, so it must count when read.
        proofs = {value for value in wanted if field.separator and spelt.intersection(field.levels(value))}
        after[xmp.COPIED] += [f"{field.name}={value}" for value in wanted if value not in proofs]
    for field in set(xmp.HIERARCHIES).difference(offered):  # digiKam mirrors every keyword into these.
        current = {*own.get(field, ()), *(field.spell((KEYWORD_ROOT, word)) for word in ours)}
        after[field] = [value for value in before.get(field, ()) if value in current]
    changed = {field: values for field, values in after.items() if set(values) != set(before.get(field, ()))}
    if not changed:
        return content or EMPTY
    for field, values in changed.items():
        _set(root, field, values)
    return _serialised(root)


def is_needless(content: bytes) -> bool:
    """Whether the sidecar `content` is one that we made, and holds nothing but copies."""
    root = xmp.parse_xmp(content)
    if root is None or root.get("{adobe:ns:meta/}xmptk") != "cdk-dask":
        return False
    fields = xmp.originals(xmp.read_fields(root))
    spare = {field.tag for field, values in fields.items() if not values} | {xmp.COPIED.tag, f"{RDF}about"}
    return all({*one.keys(), *(child.tag for child in one)} <= spare for one in xmp.descriptions(root))


def without_keywords(content: bytes) -> bytes:
    """All else in the sidecar `content`, as the start of another that programs will prefer to it."""
    root = xmp.parse_xmp(content)
    assert root is not None
    for field in (xmp.SUBJECT, *xmp.HIERARCHIES, *xmp.DETAILS, xmp.COPIED):
        _set(root, field, [])
    return _serialised(root)


def _own_values(source: KeywordSource) -> Fields:
    """What a person put in this very sidecar."""
    own = {field: source.fields.get(field, []) for field in xmp.DETAILS}
    own[xmp.SUBJECT] = source.keywords.flat
    paths = set(source.keywords.paths)
    for field in xmp.HIERARCHIES:
        own[field] = [value for value in source.fields.get(field, ()) if field.levels(value) in paths]
    return own


def _keyword_values(keywords: Iterable[Keywords]) -> Fields:
    """People's keywords for each of the three fields, so that any one of them holds all."""
    flat, paths = [], []
    for found in keywords:
        flat += found.flat
        paths += found.paths
    levels = {level for path in paths for level in path}
    paths += [(word,) for word in flat if spelling(word) not in levels]
    spelt = set(map(spelling, flat))
    flat += [path[-1] for path in paths if path[-1] not in spelt]
    values = {field: [field.spell(path) for path in paths] for field in (xmp.LIGHTROOM, xmp.DIGIKAM)}
    return {field: list(dict.fromkeys(map(_clean, v))) for field, v in ({xmp.SUBJECT: flat} | values).items()}


def _details(sources: Sequence[KeywordSource]) -> Fields:
    """A sidecar's value comes before the picture's, which is listed first."""
    details = {}
    for field in xmp.DETAILS:
        values = next((source.fields[field] for source in reversed(sources) if source.fields.get(field)), [])
        details[field] = [_clean(value) for value in (values if field.container == "Seq" else values[:1])]
    return details


def _our_values(ours: Sequence[str], mark: bool) -> Fields:
    values = {field: [field.spell((KEYWORD_ROOT, w)) for w in ours] for field in (xmp.LIGHTROOM, xmp.DIGIKAM)}
    return values | {xmp.SUBJECT: [*ours, KEYWORD_ROOT] if ours and mark else list(ours)}


def _set(root: etree._Element, field: Field, values: Sequence[str]) -> None:
    """Items that stay keep their place, their language and their other attributes."""
    descriptions = xmp.descriptions(root) or [_append(xmp.graph_of(root), f"{RDF}Description")]
    wanted, missing, container = set(values), dict.fromkeys(values), None
    for description in descriptions:
        description.attrib.pop(field.tag, None)
    for element in [element for found, element in xmp.properties(root) if found == field]:
        for item in element.findall(f"*/{RDF}li"):
            if (value := (item.text or "").strip()) in wanted:
                missing.pop(value, None)
                container = item.getparent()
            else:
                _remove(item)
        if element.find(f"*/{RDF}li") is None:
            _remove(element)
    if missing and container is None:
        container = _append(descriptions[0], field.tag, {field.prefix: xmp.NAMESPACES[field.prefix]})
        if not field.container:
            container.text = values[0]
            return
        container = _append(container, RDF + field.container)
    for value in missing:
        item = _append(container, f"{RDF}li")
        item.text = value
        if field.container == "Alt":
            item.set(_LANGUAGE, "x-default")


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


def _serialised(root: etree._Element) -> bytes:
    return etree.tostring(root.getroottree(), encoding="utf-8") + b"\n"


def _clean(text: str) -> str:
    return _NOT_IN_XML.sub(" ", text).strip()
