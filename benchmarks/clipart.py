"""The whole job on messy input: Debian's Open Clip Art, with its authors' keywords as the tags.

    apt install openclipart-png openclipart-svg
    python -m benchmarks.clipart OUT [--root /usr/share/openclipart]

The drawings are in the public domain. They have no clean labels, so nothing is measured: see OUT/report.html.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

CONCEPTS = "animal bird mammal flag food fruit computer people plant map arrow star sport music tool building"
ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
SUBJECT = "{http://purl.org/dc/elements/1.1/}subject"


def keywords(drawing: Path) -> list[str]:
    try:
        subjects = ElementTree.parse(drawing).iter(SUBJECT)
    except (ElementTree.ParseError, OSError):
        return []
    return [item.text or "" for subject in subjects for item in subject.iter(ITEM)]


def write_tags(drawings: Path, table: Path) -> None:
    """An id is a drawing's path without its extension, which the PNG of the same name matches."""
    with table.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "tags"])
        for drawing in sorted(drawings.rglob("*.svg")):
            rows.writerow([drawing.relative_to(drawings).with_suffix(""), ";".join(keywords(drawing))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--root", type=Path, default=Path("/usr/share/openclipart"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    tags, concepts = options.out / "tags.csv", options.out / "concepts.txt"
    write_tags(options.root / "svg", tags)
    concepts.write_text("\n".join(CONCEPTS.split()) + "\n")
    inputs = ["--images", options.root / "png", "--tags", tags, "--concepts", concepts]
    sys.exit(subprocess.call([sys.executable, "-m", "cdk_dask", "run", *inputs, "--out", options.out]))


if __name__ == "__main__":
    main()
