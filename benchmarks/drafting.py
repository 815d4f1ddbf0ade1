"""How many of a set's own concepts a drafted list of 100 holds, beside its 100 commonest tags.

    python -m benchmarks.drafting DATA [--show]

DATA holds the sets below, each with ids.txt, concepts.txt, tags.csv or captions.csv, and its features.
"""

import argparse
from collections import Counter
from pathlib import Path

import cdk_dask
from cdk_dask.descriptors.embedding import DEFAULT_MODEL
from cdk_dask.matching import Concept, keywords
from cdk_dask.matching.forms import forms
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.tables import read_text

ROWS = [
    ("nuswide", "siglip2.npy", "tags"),
    ("nuswide", "dinov2.npy", "tags"),
    ("nuswide", "features/*.npy", "tags"),
    ("nuswide", "siglip2.npy", None),
    ("mirflickr-1k", "siglip2.npy", "tags"),
    ("mirflickr-15k", "dinov2.npy", "tags"),
    ("coco", "siglip2.npy", "captions"),
]
# Parts of the names of cameras and of Flickr's awards.
_UNWANTED = """
    nikon canon fave anawesomeshot supershot award winner flickr explore interesting impressed aplus bravo
    specanimal finest elite excellence bestof diamond ribbon watcher
"""
UNWANTED = _UNWANTED.split()


def summary(listed: list[Concept], wanted: list[Concept]) -> str:
    def terms(concept: Concept) -> list[str]:
        return [concept.name, *concept.synonyms]

    written = [term for concept in listed for term in terms(concept)]
    known = set().union(*map(forms, written))
    held = sum(not known.isdisjoint(terms(concept)) for concept in wanted)
    return (
        f"{held} of {len(wanted)}, {sum(any(part in term for part in UNWANTED) for term in written)} unwanted"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true", help="print the lists too")
    parser.add_argument("--sets", nargs="+", default=[row[0] for row in ROWS], metavar="NAME")
    options = parser.parse_args()
    for name, features, text in (row for row in ROWS if row[0] in options.sets):
        data = options.data / name
        table = {text: data / f"{text}.csv"} if text else {}
        model = DEFAULT_MODEL if features == "siglip2.npy" else None
        lines = cdk_dask.concepts(
            features=sorted(data.glob(features)), ids=data / "ids.txt", embedded_by=model, **table
        )
        wanted = read_concepts(data / "concepts.txt")
        print(
            f"{name}, {features}, {text or 'no tags'}: drafted {summary(read_concepts(lines), wanted)}",
            end="",
        )
        if given := read_text(table.get("tags"), table.get("captions")):
            counts = Counter(word for words in keywords(given.tags).to_lists() for word in words)
            print(
                f"; commonest {summary([Concept(word) for word, _ in counts.most_common(100)], wanted)}",
                end="",
            )
        print(f"\n    {'; '.join(lines)}" if options.show else "")


if __name__ == "__main__":
    main()
