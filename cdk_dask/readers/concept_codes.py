"""Lists of classes by their codes: ImageNet's synset lines, and Open Images' class table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from cdk_dask.matching import Concept
from cdk_dask.matching.concept import CODE
from cdk_dask.matching.forms import alternatives
from cdk_dask.matching.text import fold
from cdk_dask.readers.sources import File, Line

_CODED = re.compile(rf'\s*"?({CODE})"?[ \t,;]+(\S.*)')
_HEADER = re.compile(r"\W*(labelname|wnid|synset|mid)\b.*", re.IGNORECASE)


def coded_concepts(file: File, lines: Sequence[Line]) -> list[tuple[int, Concept]]:
    """Each class with its line, or none if the `lines` are no such list.

    A class's code is a synonym, since labels and folders often go by it. It also tells namesakes apart.
    """
    lines = lines[1:] if lines and _HEADER.fullmatch(lines[0][1]) else lines
    if not lines or not _CODED.fullmatch(lines[0][1]):
        return []
    classes = []
    for number, text in lines:
        if not (found := _CODED.fullmatch(text)):
            raise file.error(number, "expected a class's code and then its name, as on the lines above")
        cells = next(csv.reader([found[2]], skipinitialspace=True))
        terms = ",".join(cells).split(",") if found[1].startswith("n") else cells[:1]
        words = [" ".join(re.sub("[;|]", " ", term).split()) for term in terms if alternatives(term)]
        classes.append((number, found[1], words or [found[1]]))
    uses = Counter(fold(words[0]) for _, _, words in classes)
    return [
        (number, Concept(name if uses[fold(name)] == 1 else f"{name} ({code})", (*synonyms, code)))
        for number, code, (name, *synonyms) in classes
    ]
