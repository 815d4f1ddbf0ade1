"""Whatever becomes of some synthetic photos, every answer and keyword is on the right one after every run."""

import json
import random
import re
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.answers.inbox import Inbox
from cdk_dask.answers.log import ANSWERS, AnswerLog
from cdk_dask.archive.write_back import write_back
from cdk_dask.collection.catalogue import PictureFiles
from cdk_dask.run_folder.folder import RunFolder
from tests.ingest.test_archive import XMP
from tests.outputs.test_nothing_is_lost import killed_at_random

COLOURS = {"red": (170, 70, 70), "green": (70, 170, 70), "blue": (70, 70, 170)}
WORDS = {True: "yes", False: "no", None: "withdrawn"}
MONTHS, CHANGES = 7, 9


@dataclass(eq=False)
class Picture:
    """The test's own idea of a picture: the object is its identity."""

    seed: int
    colour: str
    light: int = 0
    turns: int = 0
    answers: dict = field(default_factory=dict)
    sidecar: bytes | None = None  # while it is in the bin

    def save(self, path):
        blots = np.kron(np.random.default_rng(self.seed).normal(0, 25, (16, 16, 1)), np.ones((3, 3, 1)))
        pixels = np.rot90(blots + COLOURS[self.colour] + self.light, self.turns).clip(0, 255).astype(np.uint8)
        own = XMP.format(f"<rdf:li>{self.colour}</rdf:li>" * (self.seed % 4 > 0))
        Image.fromarray(pixels).save(path, xmp=own.encode(), quality=90)


class Keeper:
    """Moves each photo with its sidecar, and answers about the run on show."""

    def __init__(self, folder, seed):
        self.photos, self.out, self.random = folder / "photos", folder / "result", random.Random(seed)
        self.photos.mkdir(parents=True)
        self.named, self.binned, self.free_names, self.made = {}, [], [], 0
        self.table, self.changed = [], set()
        for _ in range(18):
            self.add()
        self.run()

    def month(self):
        changes = [self.add, self.rename, self.swap, self.delete, self.restore, self.edit, self.turn]
        for change in self.random.choices([*changes, *[self.answer] * 4], k=CHANGES):
            change()
        self.fill_in_a_table()
        if self.random.random() < 0.5:
            with killed_at_random(random.Random(self.random.random())):
                self.run()
            if self.random.random() < 0.5:
                self.swap(), self.delete(), self.add()
        self.run(overwrite=self.random.random() < 0.15)
        self.check_answers()
        self.swap()
        if self.random.random() < 0.3:
            with killed_at_random(random.Random(self.random.random())):
                write_back(self.out)
        write_back(self.out)
        self.check_keywords()

    def run(self, **options):
        table = pd.DataFrame(self.table, columns=["id", "concept", "present"]) if self.table else None
        inputs = {"images": self.photos, "views": "colour", "concepts": list(COLOURS), "corrections": table}
        cdk_dask.run(**inputs, out=self.out, folds=2, **options)
        self.shown, self.changed = dict(self.named), set()

    def check_answers(self):
        run = RunFolder(self.out).open()
        found, held = run.scores[:], run.model.answers.matrix(run.collection.keys, list(COLOURS)).toarray()
        assert list(found.ids) == sorted(self.named)
        for name, scores, signs in zip(found.ids, found.scores, held, strict=True):
            said = {
                c: (sign > 0, score) for c, sign, score in zip(COLOURS, signs, scores, strict=True) if sign
            }
            wanted = {concept: (present, present) for concept, present in self.named[name].answers.items()}
            assert said == wanted, "an answer is misplaced"

    def check_keywords(self):
        found = RunFolder(self.out).open().scores[:]
        names = {picture: name for name, picture in self.named.items()}
        for picture, scores in zip(map(self.shown.get, found.ids), found.scores, strict=True):
            sidecar = self.photos / f"{names[picture]}.xmp"
            ours = set(re.findall(r"made\)\|(\w+)", sidecar.read_text() if sidecar.exists() else ""))
            likely = {concept for concept, score in zip(COLOURS, scores, strict=True) if score > 0.5}
            confirmed = {concept for concept, present in picture.answers.items() if present}
            assert confirmed - {picture.colour} <= ours <= likely, "a keyword is misplaced"

    def answer(self):
        """In the app, or as a line with only an id. It may withdraw an answer."""
        name, concept, present = self._statement()
        if self.random.random() < 0.5:
            AnswerLog(self.out / ANSWERS).append(
                name, concept, present, RunFolder(self.out).keys_of({name})[name]
            )
        else:
            with (self.out / ANSWERS).open("a") as file:
                print(json.dumps({"id": name, "concept": concept, "present": present, "time": ""}), file=file)

    def fill_in_a_table(self):
        """Or leave last month's in the command."""
        if self.random.random() < 0.5:
            name, concept, present = self._statement(avoid={row[:2] for row in self.table} | self.changed)
            self.table = [(name, concept, WORDS[present])]

    def _statement(self, avoid=()):
        pairs = [
            (name, concept) for name in self.shown for concept in COLOURS if (name, concept) not in avoid
        ]
        answered = [(name, concept) for name, concept in pairs if concept in self.shown[name].answers]
        withdraws = answered and self.random.random() < 0.25
        name, concept = self.random.choice(answered if withdraws else pairs)
        present = None if withdraws else self.random.random() < 0.7
        self.shown[name].answers.pop(concept, None)
        if present is not None:
            self.shown[name].answers[concept] = present
        self.changed.add((name, concept))
        return name, concept, present

    def add(self):
        self.made += 1
        self._put(Picture(self.made, self.random.choice(list(COLOURS))), self._new_name())

    def rename(self):
        name = self._new_name()
        self._put(self._take(self._some()), name)

    def swap(self):
        one, other = self._some(), self._some()
        if one != other:
            first, second = self._take(one), self._take(other)
            self._put(first, other), self._put(second, one)

    def delete(self):
        self.binned.append(self._take(self._some()))

    def restore(self):
        if self.binned:
            self._put(self.binned.pop(self.random.randrange(len(self.binned))), self._new_name())

    def edit(self):
        """Only a slight edit is recognised after a move too."""
        if self.shown.get(name := self._some()) is self.named[name]:
            self.named[name].light += 1
            self.named[name].save(self.photos / name)

    def turn(self):
        picture = self._take(self._some())
        picture.turns += 1
        self._put(picture, self._new_name())

    def _some(self):
        """A photo with answers is the likelier choice."""
        names = sorted(self.named)
        return self.random.choices(names, [1 + 4 * bool(self.named[name].answers) for name in names])[0]

    def _new_name(self):
        """A camera uses a name again."""
        self.made += 1
        free = [name for name in self.free_names if name not in self.named]
        return free[-1] if free and self.random.random() < 0.7 else f"{self.made}.jpg"

    def _take(self, name):
        picture, sidecar = self.named.pop(name), self.photos / f"{name}.xmp"
        picture.sidecar = sidecar.read_bytes() if sidecar.exists() else None
        (self.photos / name).unlink(), sidecar.unlink(missing_ok=True)
        self.free_names.append(name)
        return picture

    def _put(self, picture, name):
        self.named[name] = picture
        picture.save(self.photos / name)
        if picture.sidecar:
            (self.photos / f"{name}.xmp").write_bytes(picture.sidecar)


def live(folder, seed):
    with cdk_dask.connect(inline=True):
        keeper = Keeper(folder, seed)
        for _ in range(MONTHS):
            keeper.month()
    assert sum(len(picture.answers) for picture in keeper.named.values()) > 3
    assert list(keeper.photos.glob("*.xmp"))


@pytest.mark.parametrize("seed", range(3))
def test_every_answer_and_keyword_is_on_the_right_picture(tmp_path, seed):
    live(tmp_path, seed)


def by_name(collection, keys, ids, fingerprints):
    return np.array([collection.ids.index(name) if name in collection.ids else -1 for name in ids])


def files_by_name(self, folder, photos):
    return list(range(len(photos)))


def without_receipts(self, held, *others, emptied_into=Inbox.emptied_into):
    return emptied_into(self, type(held)(held.all), *others)


@pytest.mark.parametrize(
    ("fault", "misplaced"),
    [
        ((import_module("cdk_dask.answers.answers"), "locate", by_name), "an answer"),
        ((AnswerLog, "bind", lambda self, keys_of: None), "an answer"),
        ((Inbox, "emptied_into", without_receipts), "an answer"),
        ((PictureFiles, "find", files_by_name), "a keyword"),
    ],
)
def test_the_months_find_a_planted_fault(tmp_path, monkeypatch, fault, misplaced):
    monkeypatch.setattr(*fault)
    with pytest.raises(AssertionError, match=f"{misplaced} is misplaced"):
        for seed in range(4):
            live(tmp_path / str(seed), seed)
