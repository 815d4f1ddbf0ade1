"""Write-backs of two runs, between a person's edits in three photo managers."""

import re
from itertools import count
from random import Random

import pytest

from cdk_dask.readers.our_keywords import KEYWORD_ROOT as ROOT
from tests.images import managers
from tests.images.archive import Archive, tags

MANAGERS = (managers.DigiKam(), managers.Darktable(), managers.Immich())
LEVEL = re.compile("[|/]")
CONCEPTS = {"first": ("sky", "sea", "Animals|Birds|Heron"), "second": ("sky", "boat", "Animals|Dog")}


def words(paths):
    return {level for path in paths for level in path}


class Story:
    """One photo. It keeps its own account of what the person and each run have said."""

    def __init__(self, place, seed):
        self.random, self.archive, self.numbers = Random(seed), Archive(place), count()
        self.photo, self.own_tree = managers.Photo(self.archive / "a.jpg"), seed % 4 == 0
        self.theirs, self.deleted, self.refused, self.written = set(), set(), set(), {}
        self.removed, self.new_details, self.told = set(), set(), []
        self.is_saved_whole = False
        paths, chance = [self.new_tag() for _ in range(self.random.randrange(3))], self.random.random
        offered = {
            "subject": [path[-1] for path in paths],
            "hierarchicalSubject": ["|".join(path) for path in paths],
            "TagsList": ["/".join(path) for path in paths],
            **{name: self.new_word() for name in managers.DigiKam.details},
        }
        self.photo.xmp = {name: value for name, value in offered.items() if value and chance() < 0.5}
        older = {"Keywords": [path[-1] for path in paths] + [self.new_tag()[-1]] * (chance() < 0.3)}
        older |= {"City": "Kiel", "description": "An old caption"}
        self.photo.iptc = {name: value for name, value in older.items() if value and chance() < 0.4}
        self.photo.save()
        if chance() < 0.3:
            offered["subject"] = older["Keywords"]
            values = {name: offered[name] for name in ("subject", "Rating") if chance() < 0.5}
            sidecar = self.random.choice([self.photo.short, self.photo.long])
            sidecar.write_bytes(managers.serialised(values, managers.EXIFTOOL))

    def new_word(self):
        return f"word{next(self.numbers)}"

    def new_tag(self):
        tag = (*self.random.choice([(), ("Family",), ("Trips", "North")]), self.new_word())
        self.theirs |= set(tag)
        return tag

    def is_ours(self, tag):
        return ROOT in tag or tag[-1] not in self.theirs

    def edit_in_a_manager(self):
        manager = self.random.choice(MANAGERS)
        shown, details = manager.show(self.photo)
        action = self.random.choice(["add", "delete", "delete", "detail"])
        if action == "add":
            shown.add(self.new_tag())
        elif action == "detail":
            details[self.random.choice(manager.details)] = self.new_word()
        elif choices := sorted(shown - {(ROOT,)}):
            tag = self.random.choice(choices)
            (self.removed if self.is_ours(tag) else self.deleted).add(tag[-1])
            shown = {other for other in shown if other[-1] != tag[-1]}
        self.told.append((type(manager).__name__, action, sorted(shown), details))
        short = managers.read(self.photo.short) or {}
        manager.save(self.photo, shown, details)
        self.is_saved_whole |= manager is not MANAGERS[2] and not any(ROOT in tag for tag in shown)
        # An edit to `a.xmp` is passed on to `a.jpg.xmp`.
        self.new_details |= {
            v
            for n, v in details.items()
            if short.get(n) != v == (managers.read(self.photo.short) or {}).get(n)
        }
        if isinstance(manager, managers.Immich) and {*managers.LISTS, "xmp_version"}.isdisjoint(
            managers.read(self.photo.linked)
        ):
            self.deleted -= words(shown)  # Nothing tells any more that digiKam had saved this without them.

    def edit_the_picture(self):
        """As Lightroom does, which reads and writes only what is inside a JPEG."""
        inside = self.photo.xmp
        if self.random.random() < 0.3:
            inside["Rating"] = self.new_word()
            self.new_details.add(inside["Rating"])
        else:
            tag = self.new_tag()
            inside["subject"] = [*inside.get("subject", ()), tag[-1]]
            inside["hierarchicalSubject"] = [*inside.get("hierarchicalSubject", ()), "|".join(tag)]
        self.told.append(("picture", dict(inside)))
        self.photo.save()

    def write_back(self):
        run = self.random.choice(list(CONCEPTS))
        believed = [concept for concept in CONCEPTS[run] if self.random.random() < 0.6]
        self.told.append((run, believed))
        before, learnt = [manager.show(self.photo) for manager in MANAGERS], tags(self.archive.folder)
        # A manager that still showed a removed keyword may have saved it again, as a person's choice.
        self.refused |= {word for word in self.removed if any(word not in words(was) for was, _ in before)}
        self.removed = set()
        # Immich alone looks past a sidecar that digiKam or darktable saved without the picture's keywords.
        inside = words(
            path for name in managers.LISTS for path in map(LEVEL.split, self.photo.xmp.get(name, ()))
        )
        overruled = inside | set(self.photo.iptc.get("Keywords", ())) if self.is_saved_whole else set()
        overruled -= words(before[0][0]) & words(before[1][0])
        # digiKam looks past a field that Immich has emptied, and a new `a.jpg.xmp` starts from `a.xmp`.
        short, long = map(managers.read, (self.photo.short, self.photo.long))
        hidden = [
            words(before[0][0]) if (short or long or {}).get("TagsList") == [""] else set(),
            set(),
            overruled,
        ]
        stale = set((short or {}).get("subject", ())) if long is None else set()
        assert not self.archive.write(*believed, run=run, own_tree=self.own_tree).left
        self.written[run] = believed
        expected = {tuple(keyword.split("|")) for each in self.written.values() for keyword in each}
        expected = {path for path in expected if path[-1] not in self.refused}
        for manager, (was, old_details), may_go in zip(MANAGERS, before, hidden, strict=True):
            now, details = manager.show(self.photo)
            assert {tag[1:] for tag in now if tag[0] == ROOT and tag[1:]} == expected, manager
            assert {tag for tag in now if self.is_ours(tag) and ROOT not in tag} == (
                expected if self.own_tree else set()
            )
            # darktable lists an IPTC keyword apart from the path that ends in it. One of the two is enough.
            lost = {
                tag
                for tag in was - now
                if not self.is_ours(tag) and not (tag[0] in words(now) and not tag[1:])
            }
            assert {tag[-1] for tag in lost} <= self.deleted | may_go, manager
            assert not (words(now) - words(was)) & (self.deleted - stale), manager
            assert all(details.get(n) in (value, *self.new_details) for n, value in old_details.items()), (
                manager
            )
        [now], [was] = tags(self.archive.folder).values(), learnt.values()
        assert was - self.deleted <= now <= self.theirs and was <= self.theirs
        assert self.archive.write(*believed, run=run, own_tree=self.own_tree).sidecars == 0


@pytest.mark.parametrize("first", range(0, 150, 50))
def test_managers_show_what_they_showed_and_only_our_keywords_change(tmp_path, first):
    for seed in range(first, first + 50):
        (tmp_path / str(seed)).mkdir()
        story = Story(tmp_path / str(seed), seed)
        steps = [story.write_back, story.edit_in_a_manager, story.edit_the_picture]
        try:
            for step in [*story.random.choices(steps, [4, 5, 1], k=14), story.write_back]:
                step()
        except AssertionError as error:
            error.add_note("\n".join(map(str, [f"seed {seed}", story.photo, *story.told])))
            raise
