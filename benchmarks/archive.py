"""What an update of a photo archive costs, as a share of the first run. The photos are synthetic.

    python -m benchmarks.archive [--photos 20000]

Each run is the whole command: starting Python, ingest, training, annotations and the report.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.watch import command
from cdk_dask.demo_pictures import _SPELLINGS, _noisy_tags, _scene

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def draw_one(folder, number):
    random = Random(number)
    picture, concepts = _scene(random)
    keywords = "".join(f"<rdf:li>{tag}</rdf:li>" for tag in _noisy_tags(concepts, random))
    path = folder / f"album-{number % 97}/{number}.jpg"  # so that new photos land all over the collection
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90, xmp=XMP.format(keywords).encode())


def draw(folder, numbers):
    with ProcessPoolExecutor() as processes:
        list(processes.map(partial(draw_one, folder), numbers, chunksize=50))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=20_000)
    count = parser.parse_args().photos
    with TemporaryDirectory() as scratch:
        photos, concepts = Path(scratch, "photos"), Path(scratch, "concepts.txt")
        concepts.write_text("\n".join(_SPELLINGS))
        options = [
            "--images",
            photos,
            "--embed",
            "none",
            "--concepts",
            concepts,
            "--out",
            f"{scratch}/result",
        ]
        draw(photos, range(count))
        first = command("run", *options).seconds
        print(f"first run, {count:,} photos: {first:.1f} s")
        for title, new, target in (("nothing changed", 0, 0.05), ("1% new photos", count // 100, 0.25)):
            draw(photos, range(count, count + new))
            seconds = command("run", *options).seconds
            print(
                f"{title}: {seconds:.1f} s, {seconds / first:.1%} of the first (target: under {target:.0%})"
            )
        for title, flags in ("write-back", []), ("write-back again", []), ("--undo", ["--undo"]):
            done = command("write-back", f"{scratch}/result", *flags)
            print(f"{title}: {done.seconds:.1f} s, {done.seconds / first:.1%} of the first run")
        stages = json.loads(Path(scratch, "result/run.json").read_text())["seconds"]
        print("the last run's stages:", ", ".join(f"{name} {value:.1f} s" for name, value in stages.items()))


if __name__ == "__main__":
    main()
