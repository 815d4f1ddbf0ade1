"""An ARFF file's attributes, and which of them are labels."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import names_label
from cdk_dask.readers.features.source import split_name
from cdk_dask.readers.sources import File

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:\\.|[^'\\])*)'|"([^"]*)"|([^\s{]+))\s*(\S.*)""", re.IGNORECASE
)
_MEKA_LABELS = re.compile(r"[\s:]-C\s+(-?\d+)")


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str  # numeric, nominal, string, date or relational
    values: tuple[str, ...] = ()  # of a nominal one


def read_header(file: File) -> tuple[str, list[Attribute], int]:
    """The relation's line, the attributes, and the number of the line `@data`."""
    relation, attributes = "", list[Attribute]()
    for number, line in file.lines():
        line = line.strip()
        if line.lower().startswith("@data"):
            return relation, attributes, number
        if line.lower().startswith("@relation"):
            relation = line
        elif found := _ATTRIBUTE.fullmatch(line):
            name = re.sub(r"\\(.)", r"\1", found[1]) if found[1] else found[2] or found[3]
            attributes.append(_attribute(name, found[4]))
        elif line[:1] not in ("", "%"):
            raise file.error(number, f"expected @attribute or @data, not {line[:40]!r}")
    raise InputError(f"{file.label}: has no line @data.")


def _attribute(name: str, kind: str) -> Attribute:
    if kind.startswith("{"):
        values = kind[1:].partition("}")[0].split(",")
        return Attribute(name, "nominal", tuple(value.strip(" \t'\"") for value in values))
    kind = kind.split()[0].lower()
    return Attribute(name, "numeric" if kind in ("real", "integer") else kind)


def label_columns(file: File, relation: str, attributes: list[Attribute]) -> set[int]:
    """By Mulan's XML list, MEKA's `-C` option, or Weka's habit of a last attribute that names classes."""
    names, every = [attribute.name for attribute in attributes], range(len(attributes))
    if file.part == "no-labels" or not attributes:
        return set()
    if labels := _mulan_labels(file, set(names)):
        return {column for column in every if names[column] in labels}
    if meka := _MEKA_LABELS.search(relation):
        count = int(meka[1])
        return set(every[:count] if count >= 0 else every[count:])
    last = attributes[-1]
    if names_label(last.name) or not all(value.isdecimal() for value in last.values):
        return {every[-1]}
    if last.kind == "nominal":
        raise InputError(
            f"{file.label}: its last attributes, such as {last.name!r}, may be labels. Put Mulan's XML list "
            f"of labels beside it or, if they are features, name the file as {file.label}#no-labels"
        )
    return set()


def _mulan_labels(file: File, names: set[str]) -> set[str]:
    """The labels of the list that the user named, or of every list in the folder that fits."""
    filesystem, path = file.filesystem()
    folder = posixpath.dirname(path)
    if file.part:
        lists = [posixpath.join(folder, file.part)]
        if not filesystem.exists(lists[0]):
            raise InputError(f"{file.label}: there is no list of labels {file.part!r} beside it.")
    else:
        lists = [name for name in filesystem.ls(folder, detail=False) if name.lower().endswith(".xml")]
    found = set()
    for xml in lists:
        labels, name = _read_labels(filesystem, xml), posixpath.basename(xml)
        if labels and labels <= names:
            found |= labels
        elif file.part or (labels & names and split_name(file)[0].lower().startswith(name[:-4].lower())):
            lacking = f"the label {min(labels - names)!r} of" if labels else "any label of"
            raise InputError(f"{file.label}: has no attribute for {lacking} {name}.")
    return found


def _read_labels(filesystem: Any, path: str) -> set[str]:
    with filesystem.open(path, "rb") as stream:
        if b"<labels" not in stream.read(4096):
            return set()
        stream.seek(0)
        return {label.attrib["name"] for label in ElementTree.parse(stream).iterfind(".//{*}label")}
