"""One sidecar's new content: all that programs showed of the photo before, and exactly our keywords.

A sidecar hides the picture's own metadata, so a new one starts as a copy of that. The copy then follows
edits to its source, except where a person has changed the copy. It stays when its source goes.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

from lxml import etree

from cdk_dask.archive import managers
from cdk_dask.archive import xmp_editing as editing
from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.keywords import KeywordSource, details_of, marks_of, outdated_copies
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.archive.raw import RAW_EXTENSIONS
from cdk_dask.archive.sidecar_note import Note, mark, path_mark, property_mark
from cdk_dask.archive.xmp_fields import Fields
from cdk_dask.readers.our_keywords import KEYWORD_ROOT, spelling


@dataclass
class OurKeywords:
    runs: Mapping[str, set[str]]  # each keyword, and the runs that want it
    filed: set[str] = field(default_factory=set)  # those that go into the owner's tree too
    removed: set[str] = field(default_factory=set)  # those that a person has just taken out
    picture: str = ""  # its mark
    flag: bool = True  # whether our parent is a plain keyword too


def as_keyword(levels: Iterable[str]) -> str:
    """A concept's `levels` as they read once they are in a sidecar."""
    return "|".join(spelling(" ".join(editing.clean(level).split())) for level in levels)


def sidecar_names(photo: PhotoFile) -> list[str]:
    """`a.jpg.xmp`, the same for a raw twin, and last any `a.xmp`, which digiKam and Adobe prefer."""
    pictures = [photo, *(file for file in photo.companions if file.is_a(RAW_EXTENSIONS))]
    there = {file.stem: file.id for file in photo.companions if file.is_a(".xmp")}
    names = [there.get(picture.id, f"{picture.id}.xmp") for picture in pictures]
    return [*names, there[photo.stem]] if photo.stem in there else names


class Sidecar:
    """The sidecar `name` of the photo with these `sources`, whether it is there or not.

    `made_by_0_2` says that release 0.2.0 made it, and so left most of the picture's metadata out.
    """

    def __init__(self, name: str, sources: Sequence[KeywordSource], made_by_0_2: bool = False) -> None:
        usable = [source for source in sources if source.root is not None]
        self.here = next((source for source in usable if source.file.id == name), None)
        pictures = [source for source in usable if not source.is_sidecar]
        self.pictures = [source for source in pictures if source.file.id == name[:-4]] or pictures[::-1]
        self._short = next((s for s in usable if s.ending.lower() == ".xmp" and s is not self.here), None)
        self._origins = [*self.pictures[::-1], *filter(None, [self._short])]  # the later ones win
        toolkit = self.here and self.here.root is not None and self.here.root.get(editing.TOOLKIT)
        self.needs_repair = bool(self.here and not self.here.note and (made_by_0_2 or toolkit == "cdk-dask"))

    def with_keywords(self, ours: OurKeywords) -> tuple[bytes, bool]:
        """The content, and whether the sidecar is needless: without it, every program would show the same."""
        here = self.here
        root = editing.new_packet() if here is None else _copy(here)
        note, before = self._note(), xmp.read_fields(root)
        if note.made:
            self._follow_details(root, note)
        lists = self._peoples_lists(note, bool(ours.runs))
        after = self._with_ours(lists, before, ours)
        if (
            before.get(xmp.LIGHTROOM) and not after[xmp.LIGHTROOM]
        ):  # darktable would now show our plain copies.
            after[xmp.SUBJECT] = [
                word for word in after[xmp.SUBJECT] if mark(spelling(word)) not in note.copied
            ]
        self._note_ours(note, lists, ours)
        after[xmp.COPIED] = []
        after[xmp.NOTE] = [note.text()] if note.runs or note.made or note.copied else []
        for each, values in after.items():
            if set(values) != set(before.get(each, ())):
                editing.set_values(root, each, values)
        content = editing.serialised(root)
        if here and here.content and content == editing.serialised(_copy(here)):
            content = here.content
        return content, note.made and not note.runs and self._is_mere_copy(root, lists)

    def _note(self) -> Note:
        here = self.here
        if here is None or here.note:
            return deepcopy(here.note) if here and here.note else Note(made=True)
        note = Note(made=self.needs_repair)
        if note.made or xmp.COPIED in here.fields:  # What 0.2.0 copied and is not here now, a person deleted.
            copies = _copies_of_0_2(here)
            note.copied = marks_of({each: copies[each] for each in xmp.KEYWORD_FIELDS})
            note.keywords = {source.ending: note.copied | here.marks for source in self._origins}
            note.details = {"": {mark(each.tag): "" for each, values in copies.items() if values}}
        return note

    def _follow_details(self, root: etree._Element, note: Note) -> None:
        have, seen = details_of(root), deepcopy(note.details)
        known = {tag for marks in seen.values() for tag in marks}
        # A copy may be replaced only while a source that it came from is there, and the copy is untouched.
        copies = {pair for source in self._origins for pair in seen.get(source.ending, {}).items()}
        for source in self._origins:
            for tag, element in source.details.items():
                value = note.details.setdefault(source.ending, {})[tag] = property_mark(element)
                if value == seen.get(source.ending, {}).get(tag):
                    continue
                if (tag, property_mark(have[tag])) in copies if tag in have else tag not in known:
                    editing.put(root, element)

    def _peoples_lists(self, note: Note, gets_ours: bool) -> Fields:
        here = self.here
        lists = dict(here.lists) if here else {}
        if gets_ours or here is None:
            lists = managers.starting_lists(self.pictures, here or self._short, is_new=here is None)
        if here and not here.note and xmp.DIGIKAM in lists:  # 0.2.0 spelt a slash in a name as Immich does.
            wrong = set(_copies_of_0_2(here)[xmp.DIGIKAM]).difference(
                *(source.lists.get(xmp.DIGIKAM, ()) for source in self._origins)
            )
            lists[xmp.DIGIKAM] = [v.replace("|", "\\") if v in wrong else v for v in lists[xmp.DIGIKAM]]
        outdated = outdated_copies(note, self._origins)
        lists = {
            f: [v for v in values if path_mark(f.levels(v)) not in outdated] for f, values in lists.items()
        }
        seen = set().union(*note.keywords.values())
        for source in self._origins if here and (here.note or note.keywords) else ():
            new = {f: [v for v in vs if path_mark(f.levels(v)) not in seen] for f, vs in source.lists.items()}
            if any(new.values()):
                managers.add_keywords(lists, new)
        there = set().union(*(source.marks for source in self._origins))
        note.copied = (note.copied | (marks_of(lists) - (here.marks if here else set()))) & there
        inside = set().union(*(picture.marks for picture in self.pictures))
        for source in self._origins:
            marks = source.marks - inside if source.is_sidecar else source.marks
            if marks or (source.lists and source.ending in note.keywords):
                note.keywords[source.ending] = marks
        return lists

    def _with_ours(self, lists: Fields, before: Fields, ours: OurKeywords) -> Fields:
        paths = [(KEYWORD_ROOT, *keyword.split("|")) for keyword in ours.runs]
        paths += [tuple(keyword.split("|")) for keyword in ours.runs if keyword in ours.filed]
        flat = set(map(spelling, before.get(xmp.SUBJECT, ()))) | {KEYWORD_ROOT}
        levels = {
            (level,) for path in paths for level in (path if flat >= {*path} else (KEYWORD_ROOT, path[-1]))
        }
        after = {}
        for each in xmp.KEYWORD_FIELDS:
            # A person may have moved our branch, and a program may have listed all of its levels.
            there = {_from_root(each.levels(value)): value for value in before.get(each, ())}
            values = [value for path, value in there.items() if path in (paths if each.separator else levels)]
            if each in managers.written_fields(lists):
                flag = [(KEYWORD_ROOT,)] if paths and ours.flag and not each.separator else []
                wanted = paths if each.separator else [path[-1:] for path in paths + flag]
                values += [each.spell(path) for path in wanted if path not in there]
            after[each] = list(dict.fromkeys([*lists.get(each, ()), *values]))
        # Without this field, digiKam and Immich would read on, and show what was deleted from it.
        behind = [lists.get(each) for each in xmp.HIERARCHIES]
        behind += [source.fields.get(each) for source in self.pictures for each in managers.IMMICH_READS]
        if before.get(xmp.DIGIKAM) and not after[xmp.DIGIKAM] and any(behind):
            after[xmp.DIGIKAM] = [KEYWORD_ROOT]
        return after

    def _note_ours(self, note: Note, lists: Fields, ours: OurKeywords) -> None:
        withdrawn = set(map(mark, (self.here.keywords.ours if self.here else set()) - ours.removed))
        removed = {
            m: runs for m, runs in note.runs.items() if m not in withdrawn and note.picture == ours.picture
        }
        note.runs = removed | {mark(keyword): runs for keyword, runs in ours.runs.items()}
        note.picture, note.filed = ours.picture, set(map(mark, ours.filed & ours.runs.keys()))
        note.lacks_tags_list = bool(ours.runs) and xmp.DIGIKAM not in lists
        levels = {level for keyword in ours.runs for level in keyword.split("|")}
        note.theirs = set(map(mark, levels.intersection(map(spelling, lists.get(xmp.SUBJECT, ())))))

    def _is_mere_copy(self, root: etree._Element, lists: Fields) -> bool:
        def said(details: dict[str, etree._Element], lists: Fields) -> tuple[dict, dict]:
            marks = {tag: property_mark(element) for tag, element in details.items()}
            return marks, {each: set(values) for each, values in lists.items() if values}

        details = {tag: element for source in self._origins for tag, element in source.details.items()}
        fresh = said(details, managers.starting_lists(self.pictures, self._short, is_new=True))
        return said(details_of(root), lists) == fresh and not any(s.keywords.ours for s in self.pictures)


def _copy(source: KeywordSource) -> etree._Element:
    return xmp.parse_xmp(source.content or b"")


def _from_root(path: tuple[str, ...]) -> tuple[str, ...]:
    return path[path.index(KEYWORD_ROOT) :] if KEYWORD_ROOT in path else path


def _copies_of_0_2(sidecar: KeywordSource) -> Fields:
    entries = [entry.partition("=") for entry in sidecar.fields.get(xmp.COPIED, ())]
    known = (*xmp.KEYWORD_FIELDS, xmp.TITLE, xmp.DESCRIPTION, xmp.CREATOR, xmp.RIGHTS, xmp.RATING, xmp.LABEL)
    return {each: [value for name, _, value in entries if name == each.name] for each in known}
