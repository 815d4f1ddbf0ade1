import os
import re
import shutil
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import ExifTags, Image

from cdk_dask.archive.ledger import KEYWORD_LEDGER
from cdk_dask.archive.xmp_fields import NAMESPACES, RDF
from cdk_dask.errors import InputError
from cdk_dask.readers.our_keywords import KEYWORD_ROOT as ROOT
from cdk_dask.store import disk
from tests.images.archive import Archive, contents, dng, packet, picture, tags

FIELDS = ("subject", "hierarchicalSubject", "TagsList")
HISTORY = (
    '<!-- a note --><dt:history xmlns:dt="http://darktable.sf.net/"><rdf:Seq>'
    '<rdf:li dt:params="a&#10;b" dt:operation="crop"/></rdf:Seq></dt:history>'
    '<dc:title><rdf:Alt><rdf:li xml:lang="de">Küste</rdf:li></rdf:Alt></dc:title>'
)


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)


def listed(path, field):
    return sorted(item.text for item in ElementTree.parse(path).iterfind(f".//{{*}}{field}/*/*"))


def edit(path, pattern, replacement=""):
    text, changes = re.subn(pattern, replacement, path.read_text(), flags=re.DOTALL)
    assert changes
    path.write_text(text)


def test_each_field_holds_our_keywords_and_what_its_readers_showed(archive):
    archive.add("a.jpg", xmp=packet(["AC/DC", "cat"], ["pets|cat"], attributes='xmp:Rating="4"'))
    (archive / "a.xmp").write_bytes(packet(digikam=["places/Oslo"], other=HISTORY))
    before, sidecar = contents(archive.folder), archive / "a.jpg.xmp"
    assert archive.write("sky", "Cat", "R&B").added == {"a.jpg": ["sky", "R&B"]}
    assert listed(sidecar, "subject") == ["Oslo", "R&B", "cat", ROOT, "sky"]
    assert listed(sidecar, FIELDS[1]) == [f"{ROOT}|R&B", f"{ROOT}|sky", "pets|cat"]  # as darktable had it
    assert listed(sidecar, "TagsList") == [f"{ROOT}/R&B", f"{ROOT}/sky", "places/Oslo"]  # as Immich had it
    root = ElementTree.parse(sidecar)
    assert root.findtext(".//{*}Rating") == "4" and root.find(".//{*}history") is not None
    assert listed(sidecar, "title") == ["Küste"]
    assert contents(archive.folder)["a.jpg"] == before["a.jpg"]
    assert listed(archive / "a.xmp", "TagsList") == listed(sidecar, "TagsList")
    assert tags(archive.folder) == {"a.jpg": {"AC/DC", "cat", "pets", "places", "Oslo"}}
    assert archive.write("sky", "Cat", "R&B").sidecars == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_all_else_in_a_sidecar_survives_and_undo_is_exact(archive, encoding):
    archive.add("a.jpg")
    archive.add("b.png")
    sidecar = archive / "a.jpg.XMP"
    original = packet(["dog"], attributes='xmp:Rating="2"', other=HISTORY)
    sidecar.write_bytes(original.decode().encode(encoding))
    sidecar.chmod(0o640)
    os.utime(sidecar, (1e9, 1e9))
    states = [contents(archive.folder)]
    assert archive.write("sky", dry_run=True).added == {"a.jpg": ["sky"], "b.png": ["sky"]}
    assert contents(archive.folder) == states[0] and not archive.journal.names()
    archive.write("sky")
    states.append(contents(archive.folder))
    rest = {"with_comments": True, "strip_text": True}
    keywords = r"<(\w+:(subject|hierarchicalSubject|TagsList|Note))\b.*?</\1>"
    was, now = (
        re.sub(keywords, "", text, flags=re.DOTALL) for text in (original.decode(), sidecar.read_text())
    )
    assert ElementTree.canonicalize(now, **rest) == ElementTree.canonicalize(was, **rest)
    assert sidecar.stat().st_mode & 0o777 == 0o640
    assert archive.write("sea").withdrawn == {"a.jpg": ["sky"], "b.png": ["sky"]}
    archive.write("sea")
    assert archive.undo(dry_run=True).withdrawn == {"a.jpg": ["sea"], "b.png": ["sea"]}
    for state in reversed(states):
        archive.undo()
        assert contents(archive.folder) == state
    assert sidecar.stat().st_mtime == 1e9


def test_undo_follows_a_move_and_leaves_an_edited_sidecar(archive):
    for name in ("old/a.jpg", "old/b.jpg"):
        archive.add(name)
    archive.write("sky")
    (archive / "old").rename(archive / "new")
    edit(archive / "new/b.jpg.xmp", "<rdf:li>sky", "<rdf:li>Ann</rdf:li><rdf:li>sky")
    edited = (archive / "new/b.jpg.xmp").read_bytes()
    assert list(archive.undo().left) == ["new/b.jpg"]
    assert not (archive / "new/a.jpg.xmp").exists() and (archive / "new/b.jpg.xmp").read_bytes() == edited
    assert tags(archive.folder) == {"new/a.jpg": set(), "new/b.jpg": {"Ann"}}


def test_an_empty_folder_does_not_cost_the_undo(archive, tmp_path):
    archive.add("a.jpg")
    archive.write("sky")
    archive.folder.rename(tmp_path / "away")
    archive.folder.mkdir()
    with pytest.raises(InputError, match="no images"):
        archive.undo()
    (tmp_path / "away").rename(archive.folder)
    assert archive.undo().withdrawn == {"a.jpg": ["sky"]}


def test_withdrawing_all_removes_only_a_sidecar_that_is_wholly_ours(archive):
    archive.add("a.jpg", xmp=packet(["dog"]))
    archive.add("b.jpg", xmp=packet(["dog"]))
    archive.write("sky")
    edit(archive / "b.jpg.xmp", "</rdf:Description>", '<crop xmlns="urn:x">1</crop></rdf:Description>')
    archive.write()
    assert not (archive / "a.jpg.xmp").exists()
    assert [listed(archive / "b.jpg.xmp", field) for field in FIELDS] == [["dog"]] * 3


@pytest.mark.parametrize("spelt", ["sky", re.escape(ROOT) + r"\|sky", re.escape(ROOT) + "/sky", "[^<]*sky"])
def test_a_keyword_that_a_person_removed_stays_away_after_a_move(archive, spelt):
    archive.add("a.jpg")
    archive.write("sky", "sea")
    edit(archive / "a.jpg.xmp", f"<rdf:li>{spelt}</rdf:li>")
    for old, new in (("a", "b"), ("b", "c")):
        for end in (".jpg", ".jpg.xmp"):
            (archive / f"{old}{end}").rename(archive / f"{new}{end}")
        assert not archive.write("sky", "sea").added
        assert "sky" not in (archive / f"{new}.jpg.xmp").read_text()
    assert archive.write("sky", "sea", put_back=True).added == {"c.jpg": ["sky"]}


def test_a_keyword_removed_from_the_copy_in_the_picture_stays_away(archive):
    archive.add("a.jpg")
    archive.write("sky", "sea")
    archive.add("a.jpg", xmp=packet(["sea", ROOT], [f"{ROOT}|sea"]))
    assert archive.write("sky", "sea", "boat").withdrawn == {"a.jpg": ["sky"]}
    assert archive.write("sky", "sea", "boat").sidecars == 0


def test_a_lost_sidecar_is_no_removal(archive):
    archive.add("a.jpg")
    archive.write("sky")
    (archive / "a.jpg.xmp").unlink()
    assert archive.write("sky").added == {"a.jpg": ["sky"]}


@pytest.mark.parametrize("where", ["before", "picture", "flat", "hierarchy"])
def test_a_persons_own_sky_stays_theirs(archive, where):
    archive.add("a.jpg", xmp=packet(["sky"] if where == "before" else []))
    archive.write("sky", "sea")
    if where == "picture":
        archive.add("a.jpg", xmp=packet(["sky"]))
    elif where != "before":
        end = "</rdf:Bag>\\s*</dc:subject>" if where == "flat" else "</rdf:Bag>\\s*</lr:hier"
        edit(archive / "a.jpg.xmp", f"({end})", r"<rdf:li>sky</rdf:li>\1")
    for believed in (["sky", "sea"], ["sea"]):
        assert tags(archive.folder) == {"a.jpg": {"sky"}}
        archive.write(*believed)
        assert "sky" in listed(archive / "a.jpg.xmp", "subject")
    assert tags(archive.folder) == {"a.jpg": {"sky"}}


@pytest.mark.parametrize("hierarchy", [False, True])
def test_our_keywords_are_known_after_a_program_flattened_them(archive, hierarchy):
    archive.add("trip/a.jpg", xmp=packet(["dog"]))
    archive.add("trip/b.jpg", xmp=packet(["sky"]))
    archive.write("sky", "dog", "sea")
    for old, new in (("a", "x"), ("b", "a")):
        words = listed(archive / f"trip/{old}.jpg.xmp", "subject")
        (archive / f"trip/{old}.jpg.xmp").unlink()
        (archive / f"trip/{new}.jpg.xmp").write_bytes(packet(words, words if hierarchy else ()))
        (archive / f"trip/{old}.jpg").rename(archive / f"trip/{new}.jpg")
    assert tags(archive / "trip") == {"x.jpg": {"dog"}, "a.jpg": {"sky"}}
    changes = archive.write("sky", "dog")
    assert changes.withdrawn == {"trip/x.jpg": ["sea"], "trip/a.jpg": ["sea"]} and not changes.added
    assert listed(archive / "trip/x.jpg.xmp", FIELDS[1]) == [f"{ROOT}|sky", "dog"]


@pytest.mark.parametrize(
    ("flat", "hierarchy", "theirs"),
    [
        (["Ann", "sky", "sea"], [], {"Ann"}),
        (["sky", "sea"], ["nature|sky"], {"nature", "sky"}),
        (["sky", "sea", "sky"], [], {"sky"}),
        (["sky"], [], {"sky"}),
    ],
)
def test_our_keywords_are_known_in_a_sidecar_that_lost_their_parent(archive, flat, hierarchy, theirs):
    archive.add("a.jpg")
    archive.write("sky", "sea")
    (archive / "a.jpg.xmp").unlink()
    (archive / "a.jpg").rename(archive / "moved.jpg")
    for name in ("moved.jpg", "other.jpg"):
        (archive / f"{name}.xmp").write_bytes(packet(flat, hierarchy))
    archive.add("other.jpg")
    expected = {"moved.jpg": theirs, "other.jpg": {*flat, *theirs}}
    assert tags(archive.folder) == expected
    archive.write()
    assert tags(archive.folder) == expected
    assert set(listed(archive / "moved.jpg.xmp", "subject")) == theirs - {"nature"}


def test_flat_copies_in_pictures_are_known_after_undo_and_in_exports(archive):
    archive.add("a.jpg")
    archive.write("sky")
    flat = packet(["Ann", "sky", ROOT])
    archive.add("a.jpg", xmp=flat)
    archive.undo()
    archive.add("exported/a.png", xmp=flat)
    archive.add("exported/renamed.jpg", xmp=flat)
    found = tags(archive.folder)
    assert found["a.jpg"] == found["exported/renamed.jpg"] == {"Ann"}


def test_copies_follow_their_originals_but_outlive_a_dropped_field(archive):
    archive.add("a.jpg", xmp=packet(["dog"], attributes='xmp:Rating="1"'))
    sidecar = archive / "a.jpg.xmp"
    archive.write("sky")
    edit(sidecar, "<rdf:li>sky", r"<rdf:li>Ann</rdf:li>\g<0>")
    for separator in "|/":
        edit(
            sidecar, "<rdf:li>" + re.escape(ROOT + separator), rf"<rdf:li>people{separator}Ann</rdf:li>\g<0>"
        )
    archive.add("a.jpg", xmp=packet(["cat"], attributes='xmp:Rating="5"'))
    assert tags(archive.folder) == {"a.jpg": {"cat", "people", "Ann"}}
    archive.write("sky")
    assert listed(sidecar, "subject") == ["Ann", "cat", ROOT, "sky"] and ">5<" in sidecar.read_text()
    edit(sidecar, "<lr:hierarchicalSubject.*</lr:hierarchicalSubject>")
    archive.write("sky")
    assert listed(sidecar, FIELDS[1]) == ["Ann", "cat", f"{ROOT}|sky"]
    assert listed(sidecar, "TagsList") == ["cat", f"{ROOT}/sky", "people/Ann"]


def test_withdrawn_keywords_leave_digikams_mirror_and_are_known_in_windows_field(archive):
    archive.add("a.jpg")
    (sidecar := archive / "a.jpg.xmp").write_text(f'<rdf:RDF xmlns:rdf="{RDF[1:-1]}"/>')
    archive.write("sky", "sea")
    items = "".join(f"<rdf:li>{word}</rdf:li>" for word in (f"{ROOT}|sky", f"{ROOT}|sea", "Ann"))
    mirror = f'<CatalogSets xmlns="{NAMESPACES["mediapro"]}"><rdf:Bag>{items}</rdf:Bag></CatalogSets>'
    edit(sidecar, "(</rdf:Description>)", rf"{mirror}\1")
    archive.write("sea")
    assert listed(sidecar, "CatalogSets") == ["Ann", f"{ROOT}|sea"]
    exif = Image.Exif()
    exif[ExifTags.Base.XPKeywords] = f"{ROOT};sky;sea;Bo".encode("utf-16-le")
    archive.add("a.jpg", exif=exif, xmp=packet(["sea", ROOT], [f"{ROOT}|sea"]))
    assert tags(archive.folder) == {"a.jpg": {"Ann", "Bo"}}


def test_a_raw_twin_gets_the_keywords_too(archive):
    archive.add("a.jpg")
    (archive / "a.DNG").write_bytes(dng(picture(0), xmp=packet(["dog"])))
    (archive / "a.xmp").write_bytes(packet(["Ann"]))
    archive.write("sky")
    assert listed(archive / "a.DNG.xmp", "subject") == ["Ann", ROOT, "dog", "sky"]
    for name in ("a.jpg.xmp", "a.xmp"):
        assert listed(archive / name, "subject") == ["Ann", ROOT, "sky"]


def test_damaged_and_protected_sidecars_are_left_and_named(archive):
    for name in "abc":
        archive.add(f"{name}.jpg")
    (archive / "a.jpg.xmp").write_bytes(packet(["dog"])[:-60])
    (archive / "b.jpg.xmp").write_bytes(packet(["dog"]))
    (archive / "b.jpg.xmp").chmod(0o444)
    before, changes = contents(archive.folder), archive.write("sky")
    assert "a.jpg.xmp is damaged" in changes.left["a.jpg"] and "write-protected" in changes.left["b.jpg"]
    assert changes.added == {"c.jpg": ["sky"]} and before.items() < contents(archive.folder).items()
    (archive / KEYWORD_LEDGER).write_text("{")
    with pytest.raises(InputError, match=f"{KEYWORD_LEDGER} is damaged"):
        archive.write("sky")


@pytest.mark.parametrize("then", ["undo", "write"])
def test_a_crash_at_any_write_loses_nothing(tmp_path, monkeypatch, then):
    publish = disk.publish
    for crash in count():
        archive = Archive(tmp_path)
        archive.add("a.jpg")
        archive.add("b.jpg")
        (archive / "a.jpg.xmp").write_bytes(packet(["dog"]))
        archive.write("sky", "sea")
        before, writes = contents(archive.folder), count()

        def crashing(draft, target, synced, crash=crash, writes=writes):
            if next(writes) == crash:
                shutil.copy(draft, disk.draft_name(target))  # A killed process leaves its draft.
                raise KeyboardInterrupt
            publish(draft, target, synced)

        with monkeypatch.context() as patch:
            patch.setattr(disk, "publish", crashing)
            try:
                archive.write("sky", "boat")
                break
            except KeyboardInterrupt:
                assert tags(archive.folder) == {"a.jpg": {"dog"}, "b.jpg": set()}
        if then == "write":
            archive.write("sky", "sea", "boat")
            assert listed(archive / "b.jpg.xmp", "subject") == ["boat", ROOT, "sea", "sky"]
        archive.undo()
        assert contents(archive.folder) == before
        shutil.rmtree(archive.folder)
        archive.journal.remove()
    assert crash == 5


def swap(archive, first, second):
    for end in ("", ".xmp"):
        for old, new in ((first, "aside"), (second, first), ("aside", second)):
            (archive / f"{old}{end}").rename(archive / f"{new}{end}")


def test_a_refusal_stays_with_its_picture_while_another_has_its_name(archive, tmp_path):
    archive.add("a.jpg")
    archive.write("sky", "sea")
    edit(archive / "a.jpg.xmp", "<rdf:li>sky</rdf:li>")
    archive.write("sky", "sea")
    (archive / "a.jpg").rename(tmp_path / "away.jpg")
    (archive / "a.jpg.xmp").unlink()
    picture("another").save(archive / "a.jpg")
    assert archive.write("sky", "sea").added == {"a.jpg": ["sky", "sea"]}
    Image.open(tmp_path / "away.jpg").rotate(90, expand=True).save(archive / "turned.jpg")
    assert archive.write("sky", "sea").added == {"turned.jpg": ["sea"]}


def test_undo_follows_a_swap(archive):
    for name in ("a.jpg", "b.jpg"):
        archive.add(name)
    (archive / "a.jpg.xmp").write_bytes(packet(["dog"]))
    archive.write("sky")
    swap(archive, "a.jpg", "b.jpg")
    assert not archive.undo().left
    assert (archive / "b.jpg.xmp").read_bytes() == packet(["dog"]) and not (archive / "a.jpg.xmp").exists()


@pytest.fixture
def released(archive, tmp_path):
    """What two write-backs of 0.2.0 left, of `sky` and `sea`, then of `boat` too."""
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/archives/format-2.zip", tmp_path)
    return archive


def test_the_ledger_and_the_journal_of_format_2_go_on_working(released):
    swap(released, "refused.jpg", "scan.jpg")
    before = contents(released.folder)
    assert not released.write("sky", "sea", "boat", "dog").withdrawn
    assert "sea" not in listed(released / "scan.jpg.xmp", "subject")
    released.undo()
    assert all(contents(released.folder)[name] == before[name] for name in before if name != KEYWORD_LEDGER)
    assert list(released.undo().withdrawn.values()) == [["boat"]] * 4
    assert set(released.undo().left) == {"scan.jpg", "resaved.jpg"}
    assert (released / "theirs.jpg.xmp").read_bytes() == packet(["Ann"])
    assert not (released / "refused.jpg.xmp").exists()


def test_the_sidecars_that_0_2_0_made_are_repaired(released):
    edit(released / "scan.jpg.xmp", "<xmp:Rating.*</xmp:Rating>")
    released.write("sky", "sea")
    scan, resaved, theirs = ((released / f"{n}.jpg.xmp").read_text() for n in ("scan", "resaved", "theirs"))
    assert ">a scan<" in scan and "PickLabel" in resaved and "PickLabel" not in theirs
    assert "Rating" not in scan and "Music/AC\\DC" in scan and "AC|DC" not in scan
    assert "boat" not in scan + resaved + theirs


CAPTION = "<dc:description><rdf:Alt><rdf:li>Her birthday</rdf:li></rdf:Alt></dc:description>"


@pytest.mark.parametrize("source", ["a.xmp", "a.jpg"])
def test_a_copy_stays_when_its_source_has_gone(archive, source):
    own = packet(["Grandma"], other=CAPTION)
    older = packet(other=CAPTION.replace("Her", "An older"))
    archive.add("a.jpg", xmp=own if source == "a.jpg" else older)
    if source == "a.xmp":
        (archive / "a.xmp").write_bytes(own)
    archive.write("sky")
    archive.add("a.jpg") if source == "a.jpg" else (archive / "a.xmp").unlink()
    for believed in (["sky"], []):
        archive.write(*believed)
        assert listed(archive / "a.jpg.xmp", "description") == ["Her birthday"]
        assert tags(archive.folder) == {"a.jpg": {"Grandma"}}


def test_what_a_person_deleted_stays_deleted(archive):
    archive.add("a.jpg", xmp=packet(["Ann", "Bo"], other=CAPTION))
    archive.write("sky")
    edit(archive / "a.jpg.xmp", "<dc:description.*</dc:description>|<rdf:li>Bo</rdf:li>")
    for believed in (["sea"], [], ["sky"]):
        archive.write(*believed)
        assert not re.search("Bo|birthday", (archive / "a.jpg.xmp").read_text())


def test_a_persons_deleted_keyword_does_not_return_as_ours(archive):
    archive.add("a.jpg")
    (archive / "a.jpg.xmp").write_bytes(packet(["sea"]))
    archive.write("sky", "sea")
    edit(archive / "a.jpg.xmp", "<rdf:li>sea</rdf:li>")
    changes = archive.write("sky", "sea")
    assert changes.held == {"a.jpg": ["sea"]} and "1 keywords are held back" in repr(changes)
    assert archive.write("sky", "sea", put_back=True).added == {"a.jpg": ["sea"]}
    assert not archive.write("sky", "sea").sidecars


def test_a_keyword_with_qualifiers_stays(archive):
    archive.add("a.jpg")
    item = '<rdf:li><rdf:Description rdf:value="Grandpa" xmp:Label="person"/></rdf:li>'
    (archive / "a.jpg.xmp").write_bytes(packet(["Ann"]).replace(b"</rdf:Bag>", f"{item}</rdf:Bag>".encode()))
    archive.write("sky")
    assert item in (archive / "a.jpg.xmp").read_text() and "Grandpa" in listed(
        archive / "a.jpg.xmp", "TagsList"
    )


def test_a_renamed_export_keeps_a_word_that_we_gave_only_to_others(archive):
    archive.add("door.jpg", xmp=packet(["red"]))
    archive.add("other.jpg")
    archive.write("red", "blue")
    archive.add("print.jpg", xmp=packet(["red", "blue", ROOT]))
    assert tags(archive.folder)["print.jpg"] == {"red"}


def test_the_copy_in_the_owners_tree_is_ours_until_they_keep_only_that(archive):
    for name in ("a.jpg", "b.jpg"):
        archive.add(name, xmp=packet(["Animals"], ["Trips|Kiel"]))
    archive.write("Animals|Birds|Heron", own_tree=True)
    assert listed(archive / "a.jpg.xmp", "TagsList") == [
        *("Animals/Birds/Heron", "Trips/Kiel", f"{ROOT}/Animals/Birds/Heron")
    ]
    edit(archive / "b.jpg.xmp", f"<rdf:li>{re.escape(ROOT)}[^<]*</rdf:li>")
    archive.write()
    own = {"Animals", "Trips", "Kiel"}
    assert tags(archive.folder) == {"a.jpg": own, "b.jpg": own | {"Birds", "Heron"}}
    assert not (archive / "a.jpg.xmp").exists()
