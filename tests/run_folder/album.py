"""A few synthetic photos and their run. It uses only what every release has, to make the fixtures too."""

import numpy as np
from PIL import Image

import cdk_dask

COLOURS = {"red": (200, 40, 40), "blue": (40, 40, 200)}


def draw(folder, name, colour, seed):
    pixels = np.random.default_rng(seed).normal(COLOURS[colour], 25, (8, 8, 3))
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    picture.save(folder / f"photos/{name}.png")


def album(folder):
    for seed in range(24):
        colour = "red" if seed < 12 else "blue"
        draw(folder, f"{colour}{seed}", colour, seed)
    (folder / "list.txt").write_text("red\nblue\n")
    rows = "".join(f"red{seed}.png,red\nblue{seed + 12}.png,blue\n" for seed in range(12))
    (folder / "truth.csv").write_text("id,concepts\n" + rows)
    (folder / "tags.csv").write_text("id,tags\n" + rows.split("\n", 6)[-1])
    return folder


def run(folder, **options):
    given = {"images": folder / "photos", "concepts": folder / "list.txt", "truth": folder / "truth.csv"}
    given["tags"] = folder / "tags.csv"
    return cdk_dask.run(**given, out=folder / "result", views="colour", folds=2, **options)
