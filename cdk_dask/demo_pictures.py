"""Draw the demo's collection: small synthetic scenes, their true concepts and noisy tags."""

import csv
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

TRAIN, NEW = 400, 120
WIDTH, HEIGHT = 160, 120

Colour = tuple[int, int, int]

_ZOOM = 2  # Drawing larger and reducing smooths the edges.
_SKIES = {
    "day": ((90, 160, 230), (205, 230, 250)),
    "dusk": ((110, 100, 180), (250, 190, 150)),
    "night": ((12, 18, 55), (55, 70, 125)),
}
_SPELLINGS = {
    "boat": ("boat", "boats", "Boat", "ship"),
    "cloud": ("cloud", "clouds"),
    "flower": ("flower", "flowers", "Flowers"),
    "house": ("house", "houses", "cottage"),
    "moon": ("moon", "Moon"),
    "mountain": ("mountain", "mountains"),
    "sun": ("sun", "Sun"),
    "tree": ("tree", "trees"),
}
_SYNONYMS = {"boat": "ship", "house": "cottage"}
# Words that name no concept but tend to come with one: the context that the kernel can use.
_HINTS = {
    "boat": ("sailing", "harbour"),
    "cloud": ("weather", "overcast"),
    "flower": ("spring", "garden"),
    "house": ("village", "home"),
    "moon": ("night", "stars"),
    "mountain": ("hiking", "alps"),
    "sun": ("summer", "bright"),
    "tree": ("forest", "green"),
}
_CHATTER = ("holiday", "weekend", "favourite", "2019", "trip", "nofilter", "view", "outdoors")


def draw_collection(folder: str | os.PathLike[str], seed: int = 0) -> None:
    """Write `train/`, `new/`, `tags.csv`, `truth.csv` and `concepts.txt` into `folder`."""
    root, random = Path(folder), Random(seed)
    tags, truth = {}, {}
    for part, count in (("train", TRAIN), ("new", NEW)):
        (root / part).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            name = f"{part}-{number:03}.jpg"
            picture, truth[name] = _scene(random)
            picture.save(root / part / name, quality=90)
            tags[name] = _noisy_tags(truth[name], random)
    _write_table(root / "tags.csv", "tags", tags)
    _write_table(root / "truth.csv", "concepts", truth)
    lines = [f"{name}: {_SYNONYMS[name]}" if name in _SYNONYMS else name for name in _SPELLINGS]
    (root / "concepts.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _noisy_tags(concepts: list[str], random: Random) -> list[str]:
    if random.random() < 0.1:
        return []
    tags = [random.choice(_SPELLINGS[concept]) for concept in concepts if random.random() < 0.65]
    tags += [random.choice(_HINTS[concept]) for concept in concepts if random.random() < 0.5]
    if random.random() < 0.2:
        tags.append(random.choice([concept for concept in _SPELLINGS if concept not in concepts]))
    tags += random.sample(_CHATTER, random.randint(0, 2))
    random.shuffle(tags)
    return tags


def _write_table(path: Path, column: str, lists: dict[str, list[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(name, ";".join(words)) for name, words in lists.items()]
        csv.writer(file, lineterminator="\n").writerows([("id", column), *rows])


@dataclass
class _Pen:
    """Draws one object, in units of its size, around its place; y points up."""

    draw: ImageDraw.ImageDraw
    x: float
    y: float
    size: float
    light: float = 1.0

    def polygon(self, colour: Colour, *points: tuple[float, float]) -> None:
        self.draw.polygon([self._point(x, y) for x, y in points], fill=self._lit(colour))

    def box(self, colour: Colour, left: float, bottom: float, right: float, top: float) -> None:
        self.draw.rectangle([self._point(left, top), self._point(right, bottom)], fill=self._lit(colour))

    def disc(self, colour: Colour, x: float, y: float, radius: float) -> None:
        self.draw.circle(self._point(x, y), radius * self.size * _ZOOM, fill=self._lit(colour))

    def _point(self, x: float, y: float) -> tuple[float, float]:
        return (self.x + x * self.size) * _ZOOM, (self.y - y * self.size) * _ZOOM

    def _lit(self, colour: Colour) -> tuple[int, ...]:
        return tuple(round(value * self.light) for value in colour)


def _sun(pen: _Pen, random: Random) -> None:
    pen.disc((255, 236, 150), 0, 0, 1.3)
    pen.disc((255, random.randint(190, 215), 50), 0, 0, 1)


def _moon(pen: _Pen, random: Random) -> None:
    pen.disc((240, 240, 215), 0, 0, 1)
    for x, y, radius in ((-0.35, 0.3, 0.22), (0.35, -0.1, 0.28), (-0.2, -0.5, 0.15)):
        pen.disc((205, 205, 185), x, y, radius)


def _cloud(pen: _Pen, random: Random) -> None:
    for x, y, radius in ((-1.1, 0, 0.55), (-0.4, 0.25, 0.8), (0.5, 0.15, 0.7), (1.2, 0, 0.5)):
        pen.disc((250, 250, 252), x, y, radius)


def _mountain(pen: _Pen, random: Random) -> None:
    half = random.uniform(0.8, 1.2)
    pen.polygon((135, 130, 150), (-half, 0), (0, 1), (half, 0))
    pen.polygon((105, 100, 125), (0.2, 0), (0, 1), (half, 0))
    pen.polygon((245, 245, 250), (-0.25 * half, 0.75), (0, 1), (0.25 * half, 0.75), (0, 0.68))


def _tree(pen: _Pen, random: Random) -> None:
    pen.box((110, 75, 45), -0.06, 0, 0.06, 0.3)
    green = (25, random.randint(90, 120), 55)
    for bottom, half in ((0.2, 0.36), (0.42, 0.29), (0.64, 0.2)):
        pen.polygon(green, (-half, bottom), (0, bottom + 0.42), (half, bottom))


def _house(pen: _Pen, random: Random) -> None:
    pen.box(random.choice([(245, 230, 200), (240, 205, 160), (225, 230, 235)]), -0.6, 0, 0.6, 0.65)
    pen.polygon((185, 65, 50), (-0.72, 0.65), (0, 1.1), (0.72, 0.65))
    pen.box((105, 70, 45), -0.1, 0, 0.12, 0.42)
    for left in (-0.47, 0.25):
        pen.box((90, 140, 190), left, 0.25, left + 0.22, 0.48)


def _boat(pen: _Pen, random: Random) -> None:
    pen.polygon((140, 75, 40), (-0.6, 0.2), (0.6, 0.2), (0.4, 0), (-0.4, 0))
    pen.polygon((250, 248, 240), (0.03, 0.26), (0.03, 1.15), (0.55, 0.26))
    pen.polygon(random.choice([(235, 90, 70), (250, 180, 60)]), (-0.03, 0.26), (-0.03, 0.95), (-0.45, 0.26))


def _flower(pen: _Pen, random: Random) -> None:
    pen.box((45, 115, 50), -0.04, 0, 0.04, 1)
    petal = random.choice([(240, 110, 170), (190, 110, 220), (240, 80, 110)])
    for x, y in ((0, 1.25), (0.24, 1.08), (0.15, 0.8), (-0.15, 0.8), (-0.24, 1.08)):
        pen.disc(petal, x, y, 0.18)
    pen.disc((255, 220, 80), 0, 1, 0.13)


def _balloon(pen: _Pen, random: Random) -> None:
    colour = random.choice([(255, 205, 50), (240, 240, 215), (240, 110, 170), (185, 65, 50)])
    pen.polygon(colour, (-0.85, -0.5), (0, -1.5), (0.85, -0.5))
    pen.disc(colour, 0, 0, 1)
    pen.box((110, 75, 45), -0.2, -1.9, 0.2, -1.6)


def _tent(pen: _Pen, random: Random) -> None:
    pen.polygon(random.choice([(250, 248, 240), (185, 65, 50), (135, 130, 150)]), (-0.8, 0), (0, 1), (0.8, 0))
    pen.polygon((105, 70, 45), (-0.2, 0), (0, 0.6), (0.2, 0))


def _bush(pen: _Pen, random: Random) -> None:
    for x, radius in ((-0.6, 0.45), (0, 0.65), (0.6, 0.45)):
        pen.disc((25, random.randint(90, 120), 55), x, radius, radius)


def _scene(random: Random) -> tuple[Image.Image, list[str]]:
    """A landscape with at least one concept, drawn from back to front."""
    time = random.choices(list(_SKIES), weights=(5, 2, 3))[0]
    light = {"day": 1.0, "dusk": 0.9, "night": 0.65}[time]
    horizon, at_sea = random.randint(66, 82), random.random() < 0.3
    ground = ((70, 145, 200), (30, 90, 155)) if at_sea else ((150, 200, 105), (85, 155, 75))
    picture = Image.new("RGB", (WIDTH * _ZOOM, HEIGHT * _ZOOM))
    picture.paste(_gradient(_SKIES[time], horizon, random.uniform(0.9, 1)))
    picture.paste(_gradient(ground, HEIGHT - horizon, light * random.uniform(0.9, 1)), (0, horizon * _ZOOM))

    night, ashore = time == "night", (horizon + 8, horizon + 20)
    # The painter, its chance, the most copies, the range of heights on the canvas and the typical size.
    layers: list[tuple[Callable[[_Pen, Random], None], float, int, tuple[int, int], int]] = [
        (_moon if night else _sun, 0.7 if night else 0.45, 1, (16, 30), 11),
        (_balloon, 0.25, 2, (14, 40), 8),
        (_cloud, 0.3, 3, (14, 40), 10),
        (_mountain, 0.35, 3, (horizon, horizon), 38),
        (_boat, 0.7 * at_sea, 2, (horizon + 12, HEIGHT - 6), 30),
        (_tree, 0.45 * (not at_sea), 4, (horizon + 3, horizon + 8), 38),
        (_house, 0.4 * (not at_sea), 1, ashore, 32),
        (_tent, 0.25 * (not at_sea), 2, (horizon + 20, horizon + 26), 18),
        (_bush, 0.35 * (not at_sea), 3, (horizon + 26, horizon + 32), 10),
        (_flower, 0.35 * (not at_sea), 6, (HEIGHT - 8, HEIGHT), 14),
    ]
    draw, drawn = ImageDraw.Draw(picture), set()
    for paint, chance, most, heights, size in layers:
        if random.random() < chance:
            drawn.add(paint.__name__.lstrip("_"))
            for y in sorted(random.uniform(*heights) for _ in range(random.randint(1, most))):
                x, lit = random.uniform(12, WIDTH - 12), 1.0 if paint in (_sun, _moon) else light
                paint(_Pen(draw, x, y, size * random.uniform(0.65, 1.25), lit), random)
    # Balloons, tents and bushes are no concepts. They and the haze are there to mislead the pixels.
    concepts = sorted(drawn & _SPELLINGS.keys())
    haze = Image.new("RGB", (WIDTH, HEIGHT), tuple(round(light * random.uniform(150, 255)) for _ in "RGB"))
    picture = Image.blend(picture.reduce(_ZOOM), haze, random.uniform(0, 0.3))
    return (picture, concepts) if concepts else _scene(random)


def _gradient(colours: Sequence[Colour], height: int, light: float) -> Image.Image:
    top, bottom = (bytes(round(value * light) for value in colour) for colour in colours)
    column = Image.frombytes("RGB", (1, 2), top + bottom).resize(
        (1, height * _ZOOM), Image.Resampling.BILINEAR
    )
    return column.resize((WIDTH * _ZOOM, height * _ZOOM), Image.Resampling.NEAREST)
