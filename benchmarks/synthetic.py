"""A seeded, synthetic collection of the paper's shape, written in pieces. It measures speed, never quality.

python -m benchmarks.synthetic DIR --images 250000

Each image has a theme, which makes some concepts and keywords likelier. Its views show a few noisy traits,
which its concepts shift. The strengths follow real sets: `benchmarks.likeness` compares them.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy import sparse

WIDTHS = (256, 576, 480, 5000, 5000, 5000, 5000)
CONCEPTS, KEYWORDS, THEMES, TRAITS = 116, 100_000, 30, 16
NAMES = [f"concept{number}" for number in range(CONCEPTS)]
TAGGED, WRONG, HINTED = 0.5, 0.12, 0.35  # chances that a concept is named, misnamed, or hinted at
CONCEPTS_TIED, KEYWORDS_TIED = 0.95, 0.65  # the shares of their uses that keep to their own themes
SHOWN, VARIETY = 0.43, 0.22  # how far a concept shifts the traits, and the traits a bin
PIECE = 2048


def generate(folder, images, seed=0, widths=WIDTHS):
    """Write views, ids, tags, truth and concepts. Seeds share one world, so one can be another's test set."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng([seed, 1])
    frequencies = 0.3 / np.arange(1, CONCEPTS + 1) ** 0.8
    world, themes = np.random.default_rng(0), random.integers(THEMES, size=images)
    chances = _by_theme(world, frequencies, CONCEPTS_TIED).astype(np.float32)
    truth = sparse.csr_array(random.random((images, CONCEPTS), np.float32) < chances[themes])
    shifts = truth @ world.normal(0, SHOWN, (CONCEPTS, TRAITS))
    traits = (shifts + random.standard_normal((images, TRAITS))).astype(np.float32)
    for view, width in enumerate(widths):
        _write_view(folder / f"view{view}.npy", traits, width, view, random)
    ids = [f"s{seed}-{row}" for row in range(images)]
    (folder / "ids.txt").write_text("\n".join(ids) + "\n")
    (folder / "concepts.txt").write_text("\n".join(NAMES) + "\n")
    _write_lists(folder / "truth.csv", "concepts", ids, truth, NAMES)
    words = NAMES + [f"word{number}" for number in range(KEYWORDS - CONCEPTS)]
    _write_lists(folder / "tags.csv", "tags", ids, _tags(truth, themes, frequencies, world, random), words)


def input_options(folder, tags=True):
    """The command line's options for what `generate` wrote."""
    options = [part for view in sorted(Path(folder).glob("view*.npy")) for part in ("--features", view)]
    return [*options, "--ids", folder / "ids.txt", *(("--tags", folder / "tags.csv") if tags else ())]


def _by_theme(world, frequencies, tied):
    """Themes x items frequencies. An item has enough themes of its own to be on half their images at most."""
    homes = np.ceil(2 * THEMES * frequencies)
    at_home = world.random((THEMES, len(frequencies))).argsort(axis=0) < homes
    return frequencies * (1 - tied + tied * at_home * THEMES / homes)


def _write_view(path, traits, width, view, random):
    world = np.random.default_rng([view, 0])
    base = (1.15 * world.lognormal(0, 0.6, width)).astype(np.float32)  # about 40% of counts are not zero
    looks = world.standard_normal((traits.shape[1], width), np.float32) * np.float32(VARIETY)
    exponential = -np.log((np.arange(256, dtype=np.float32) + 0.5) / 256)
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (traits.shape[0], width)}
        np.lib.format.write_array_header_1_0(file, header)
        for top in range(0, traits.shape[0], PIECE):
            rates = np.exp(traits[top : top + PIECE] @ looks) * base
            rates *= exponential[np.frombuffer(random.bytes(rates.size), np.uint8)].reshape(rates.shape)
            file.write(np.minimum(rates, 255).astype(np.uint8).data)


def _tags(truth, themes, frequencies, world, random):
    images, free = truth.shape[0], KEYWORDS - CONCEPTS
    rows, concepts = truth.nonzero()
    named = random.random(len(rows)) < TAGGED
    wrong = int(WRONG * named.sum())
    pairs = [(rows[named], concepts[named])]
    pairs.append(
        (
            random.integers(images, size=wrong),
            random.choice(CONCEPTS, wrong, p=frequencies / frequencies.sum()),
        )
    )
    hints = world.integers(200, 20_000, (CONCEPTS, 20))
    for _ in range(3):
        hinted = random.random(len(rows)) < HINTED
        pairs.append(
            (rows[hinted], CONCEPTS + hints[concepts[hinted], random.integers(20, size=hinted.sum())])
        )
    zipf = 1 / (np.arange(free) + 3.4)  # eight draws put the first word on a fifth of the images
    for theme, chances in enumerate(_by_theme(world, 8 * zipf / zipf.sum(), KEYWORDS_TIED)):
        users = np.flatnonzero(themes == theme).repeat(8)
        pairs.append((users, CONCEPTS + random.choice(free, len(users), p=chances / chances.sum())))
    rare = np.arange(min(free, images * 2 // 5))  # at full size, every word is used
    pairs.append((random.integers(images, size=len(rare)), CONCEPTS + rare))
    cells = tuple(map(np.concatenate, zip(*pairs, strict=True)))
    return sparse.csr_array((np.ones(len(cells[0]), bool), cells), shape=(images, KEYWORDS))


def _write_lists(path, column, ids, incidence, words):
    lists = np.split(np.array(words, object)[incidence.indices], incidence.indptr[1:-1])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("id", column), *zip(ids, map(";".join, lists), strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--seed", type=int, default=0)
    generate(**vars(parser.parse_args()))
