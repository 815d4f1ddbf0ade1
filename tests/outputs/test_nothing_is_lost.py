"""Random sequences of commands, edits and kills in a run folder lose no answer and no file of a person's."""

import os
import random
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

import cdk_dask
from cdk_dask.writers import FORMATS, Output
from tests.synthetic import CONCEPTS, synthetic

STEPS = 30
QUICK = {"folds": 2}


class Killed(BaseException):
    pass


@contextmanager
def killed_at_random(chance):
    """From a random change to a file on, the process can change no other, so nothing is tidied up."""
    dead = False

    def guarded(change):
        def call(path, *others, **options):
            nonlocal dead
            routine = any(f"/{area}/" in str(path) for area in ("data", "scratch", "claims"))
            dead = dead or (Path(path).is_absolute() and chance.random() < (0.002 if routine else 0.08))
            if dead:
                raise Killed
            return change(path, *others, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("replace", "rename", "unlink", "remove"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        yield


class Person:
    """Remembers each answer that a command has taken in, and each file as they last left it."""

    def __init__(self, folder, seed):
        self.out, self.random, self.data = folder / "out", random.Random(seed), synthetic(40, widths=(9,))
        self.data.write(folder)
        self.inputs = {
            "features": folder / "view0.npy",
            "ids": folder / "ids.txt",
            "tags": folder / "tags.csv",
        }
        self.model, self.collection = self.out / "model", self.out / "collection"
        self.answers, self.files = {}, set()
        self.pairs = [(image, concept) for image in self.data.ids for concept in CONCEPTS]
        self.random.shuffle(self.pairs)
        cdk_dask.run(**self.inputs, concepts=CONCEPTS, out=self.out, **QUICK)

    def step(self):
        commands = [
            self.run,
            self.run,
            self.train,
            self.add,
            self.drop,
            self.annotate,
            self.review,
            self.report,
        ]
        action = self.random.choice([*commands, *[self.edit] * 3, self.leave_a_file])
        with suppress(cdk_dask.CdkError):  # a refusal loses nothing either
            if action in commands and self.random.random() < 0.35:
                with killed_at_random(random.Random(self.random.random())):
                    action()
            else:
                action()

    def check(self):
        held = {(each.id, each.concept): each.present for each in cdk_dask.Model(self.model).answers.all}
        assert self.answers.items() <= held.items(), "an answer is lost"
        visible = (
            file
            for file in self.out.rglob("*")
            if file.is_file() and "/." not in str(file.relative_to(self.out.parent))
        )
        assert self.files <= {file.read_bytes() for file in visible}, "a file is lost"

    @contextmanager
    def answering(self):
        new = {self.pairs.pop(): self.random.random() < 0.5 for _ in range(2)}
        rows = [(*pair, "yes" if present else "no") for pair, present in new.items()]
        yield pd.DataFrame(rows, columns=["id", "concept", "present"])
        self.answers |= new

    def run(self):
        choices = {"format": self.random.choice(FORMATS), "overwrite": self.random.random() < 0.7}
        with self.answering() as table:
            cdk_dask.run(
                **self.inputs, concepts=CONCEPTS, out=self.out, corrections=table, **choices, **QUICK
            )

    def train(self):
        with self.answering() as table:
            cdk_dask.train(self.collection, CONCEPTS, self.model, corrections=table, overwrite=True, **QUICK)

    def add(self):
        cdk_dask.train(self.collection, CONCEPTS, self.model, add=True)

    def drop(self):
        cdk_dask.drop_concepts(self.model, self.random.choice(CONCEPTS))

    def annotate(self):
        name, format = self.random.choice([("annotations.csv", None), ("xmp", "xmp"), ("model/a.csv", None)])
        cdk_dask.annotate(self.model, self.collection, out=self.out / name, format=format, overwrite=True)

    def review(self):
        cdk_dask.review(self.model, self.collection, out=self.out / "review.csv", overwrite=True)

    def report(self):
        cdk_dask.report(self.out, self.out / "report.html", overwrite=True)

    def edit(self):
        outputs = [*self.out.glob("annotations.*"), *self.out.glob("re*.*"), *self.out.glob("xmp/*-1.xmp")]
        self.save(self.random.choice(sorted(outputs)))

    def leave_a_file(self):
        folders = [
            self.out,
            *self.out.glob("xmp"),
            *self.out.glob("*/data"),
            *self.out.glob("*/data/[0-9a-f]*"),
        ]
        self.save(sorted(folders)[int(self.random.random() * len(folders))] / "mine.txt")

    def save(self, file):
        before = file.read_bytes() if file.exists() else b""
        file.write_bytes(after := before + f"mine {self.random.random()}\n".encode())
        self.files = self.files - {before} | {after}


def live(folder, seed):
    with cdk_dask.connect(inline=True):
        person = Person(folder, seed)
        for _ in range(STEPS):
            person.step()
            person.check()
        outcome = cdk_dask.run(**person.inputs, concepts=CONCEPTS, out=person.out, overwrite=True, **QUICK)
    person.check()
    assert person.answers and person.files and outcome.model.verify()


@pytest.mark.parametrize("seed", range(3))
def test_no_answer_and_no_file_is_lost(tmp_path, seed):
    live(tmp_path, seed)


def forgetful_train(*arguments, **options):
    return cdk_dask.train(*arguments, **options | {"forget_answers": True})


@pytest.mark.parametrize(
    ("fault", "loss"),
    [
        ((Output, "set_aside", lambda self, cause: None), "a file"),
        ((import_module("cdk_dask.store.writing"), "_OWN_FILES", ".*"), "a file"),
        (
            (import_module("cdk_dask.workflow.results"), "train", forgetful_train),
            "an answer",
        ),
    ],
)
def test_the_sequences_find_a_planted_fault(tmp_path, monkeypatch, fault, loss):
    monkeypatch.setattr(*fault)
    with pytest.raises(AssertionError, match=f"{loss} is lost"):
        for seed in range(4):
            live(tmp_path / str(seed), seed)
