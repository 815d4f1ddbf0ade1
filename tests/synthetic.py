"""A small, seeded, synthetic collection for tests. It says nothing about quality on real images."""

from dataclasses import dataclass

import numpy as np

CONCEPTS = ["cat", "dog", "boat", "tree"]


@dataclass
class Synthetic:
    """`features` maps a view's name to its counts; `truth` is images x concepts."""

    ids: list
    features: dict
    tags: dict
    truth: np.ndarray

    def inputs(self):
        """As `ingest` and `annotate` take them."""
        return {"features": self.features, "ids": self.ids, "tags": self.tags}

    def true_concepts(self):
        return {name: list(np.array(CONCEPTS)[row]) for name, row in zip(self.ids, self.truth, strict=True)}

    def write(self, folder):
        """Save as files, and return the command line's input options."""
        folder.mkdir(parents=True, exist_ok=True)
        options = ["--ids", str(folder / "ids.txt"), "--tags", str(folder / "tags.csv")]
        for name, rows in self.features.items():
            np.save(folder / f"{name}.npy", rows)
            options += ["--features", str(folder / f"{name}.npy")]
        (folder / "ids.txt").write_text("\n".join(self.ids) + "\n")
        (folder / "concepts.txt").write_text("\n".join(CONCEPTS) + "\n")
        for name, column, lists in (("tags", "tags", self.tags), ("truth", "concepts", self.true_concepts())):
            lines = [f"id,{column}", *(f"{image},{';'.join(words)}" for image, words in lists.items())]
            (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
        return options


def synthetic(images=150, seed=0, widths=(37, 101), untagged=0.1):
    """Every seed draws other images of the same world, so one collection can be another's test set."""
    world, random = np.random.default_rng(1234), np.random.default_rng(seed)
    truth = random.random((images, len(CONCEPTS))) < 0.3
    features = {}
    for number, width in enumerate(widths):
        looks = world.gamma(0.3, size=(len(CONCEPTS), width))
        rates = 0.3 + truth @ looks + random.gamma(0.5, size=(images, width))
        features[f"view{number}"] = random.poisson(rates).astype(np.float32)
    ids = [f"s{seed}-{row}" for row in range(images)]
    tags = {}
    for name, shown in zip(ids, truth, strict=True):
        words = [f"chatter{n}" for n in random.choice(12, random.integers(1, 4), replace=False)]
        for column in np.flatnonzero(shown):
            words += [CONCEPTS[column]] * (random.random() < 0.7) + [f"hint{column}"] * (
                random.random() < 0.5
            )
        tags[name] = [] if random.random() < untagged else words
    return Synthetic(ids, features, tags, truth)
