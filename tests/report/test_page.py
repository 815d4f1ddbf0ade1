"""What the page says, against plain computations."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score

from cdk_dask import Annotations
from cdk_dask.reporting import concept_facts, gallery, report, thumbnails
from tests.report.pages import MARKUP, NAMES, Page, bars, id_of, random_annotations, text
from tests.synthetic import CONCEPTS


@pytest.fixture(scope="module")
def page(job):
    own = job.annotations
    backwards = Annotations(own.ids[::-1], own.concepts[::-1], own.scores[::-1, ::-1], job.true[::-1, ::-1])
    runs, out = {"ours": own, "perfect": backwards}, job.folder / "full.html"
    seconds = {"ingest": 4000, "SVMs": 1000, "annotate": 0.26}
    report(runs, out, truth=job.truth, images=job.pictures, seconds=seconds, note=MARKUP, **job.stores)
    return Page(out)


def test_measures_and_runs(job, page):
    ours, tags = (f1_score(job.true, x, average="macro") for x in (job.annotations.assigned, job.matches))
    assert page.tiles()["MF-concepts"] == f"{ours:.1%}"
    assert (
        page.tiles()["MAP by concept"] == f"{average_precision_score(job.true, job.annotations.scores):.1%}"
    )
    wanted = {"ours": ours, "perfect": 1, "tags alone": tags}
    assert page.charts()["MF-concepts"] == {name: (f"{value:.1%}",) * 2 for name, value in wanted.items()}
    assert text(page.root.find(".//p[@class='note']")) == MARKUP


def test_table_of_concepts(job, page):
    for column, name in enumerate(NAMES):
        given, tagged, true = (x[:, column] for x in (job.annotations.assigned, job.matches, job.true))
        counts = {"Assigned": given, "Tagged": tagged, "Added": given & ~tagged, "Dropped": tagged & ~given}
        wanted = {title: str(cells.sum()) for title, cells in (counts | {"True": true}).items()}
        assert page.table()[name].items() >= (wanted | {"F1": f"{f1_score(true, given):.1%}"}).items()


def test_lists_with_their_decisions_and_verdicts(job, page):
    ids, has_tags = job.annotations.ids, np.array([bool(words) for words in job.tags.values()])
    for column, name in enumerate(NAMES):
        scores, tagged = job.annotations.scores[:, column], job.matches[:, column]
        order = np.argsort(-scores)
        given = job.annotations.assigned[:, column]
        wanted = {
            "top": order[:6],
            "missing": [row for row in order[(has_tags & ~tagged)[order]][:6] if given[row]],
            "wrong": [row for row in order[tagged[order]][::-1][:6] if not given[row]],
        }
        for kind, rows in wanted.items():
            items = page.lists()[name][kind]
            assert [id_of(item) for item in items] == [ids[row] for row in rows]
            for item, row in zip(items, rows, strict=True):
                mark = "✓ there" if job.true[row, column] else "✗ absent"
                assert text(item[1]).replace("−", "-") == f"{scores[row]:.2f} {mark}"
                assert [text(tag) for tag in item.iter("mark")] == [CONCEPTS[column]] * int(tagged[row])
    assert any(lists["wrong"] for lists in page.lists().values())


def test_nothing_is_doubted_where_the_annotations_agree_with_the_tags(job, tmp_path):
    agreeing = Annotations(job.annotations.ids, NAMES, job.annotations.scores, job.matches)
    report(agreeing, tmp_path / "r.html", **job.stores)
    for lists in Page(tmp_path / "r.html").lists().values():
        assert [len(items) for items in lists.values()] == [6, 0, 0]


@pytest.mark.parametrize(
    ("quality", "words"),
    [("perfect", "are better than"), ("opposite", "are worse than"), ("one more", "not clearly better")],
)
def test_the_page_opens_with_whether_the_tags_were_beaten(job, tmp_path, quality, words):
    one_more = job.matches.copy()
    one_more[tuple(np.argwhere(job.true > job.matches)[0])] = True
    given = {"perfect": job.true, "opposite": ~job.true, "one more": one_more}[quality]
    run = Annotations(job.annotations.ids, NAMES, given, given)
    report(run, tmp_path / "r.html", truth=job.truth, **job.stores)
    summary, rows = Page(tmp_path / "r.html").root.find(".//main")[0], job.true.any(axis=1)
    ours, tags = (f1_score(job.true[rows], x[rows], average="samples") for x in (given, job.matches))
    assert words in text(summary[0]) and f"{ours:.1%} where the tags score {tags:.1%}" in text(summary[0])
    worse = [text(name) for name in summary.findall("p[@class='worse']//bdi")]
    assert sorted(worse) == sorted(NAMES) * (quality == "opposite")


def test_a_concept_that_the_truth_never_names_is_not_judged(job, tmp_path):
    truth = {image: [name for name in names if name != NAMES[1]] for image, names in job.truth.items()}
    report(job.annotations, tmp_path / "r.html", truth=truth, **job.stores)
    page = Page(tmp_path / "r.html")
    marked = {name for name, lists in page.lists().items() if lists["top"][0][1].find("span") is not None}
    assert marked == set(NAMES) - {NAMES[1]} and page.table()[NAMES[1]]["True"] == "–"
    assert [text(name) for name in page.root.findall(".//p[@class='unnamed']//bdi")] == [NAMES[1]]


def test_the_tag_in_question_is_shown_however_many_others_there_are():
    tags = {f"tag number {n}": np.array([], int) for n in range(500)} | {"sky " * 400: np.array([3])}
    shown = gallery._card_tags(tags, 3)
    assert shown.naming == ["sky " * 400] and shown.others == list(tags)[: 500 - shown.left_out]
    assert 400 < shown.left_out < 450


def test_each_image_has_its_own_thumbnail_once(job, page):
    items, pictures = list(page.root.iter("li")), page.pictures()
    assert page.source.count("base64,") == len(set(map(id_of, items))) < len(items)
    for item in items:
        row = job.annotations.ids.index(id_of(item))
        colour = pictures[item[0].get("class").split()[1]].getpixel((9, 9))
        assert colour == pytest.approx((20 * (row % 10), 20 * (row // 10), 90), abs=6)


def test_time(page):
    wanted = {
        "ingest": ("1 h 6 min", "100.0%"),
        "SVMs": ("16 min 40 s", "25.0%"),
        "annotate": ("0.3 s", "0.0%"),
    }
    assert bars(page.section("time")) == wanted


def test_without_truth_or_pictures(job, tmp_path):
    report(job.annotations, tmp_path / "r.html", **job.stores)
    page, assigned = Page(tmp_path / "r.html"), job.annotations.assigned
    assert page.tiles() == {
        "Concepts an image": f"{assigned.sum() / 90:.2f}",
        "Images annotated": f"{assigned.any(axis=1).mean():.1%}",
        "Added": str((assigned & ~job.matches).sum()),
        "Dropped": str((~assigned & job.matches).sum()),
    }
    assert {"ingest", "SVMs"} <= set(bars(page.section("time")))
    assert {item[0].text == id_of(item) for item in page.root.iter("li")} == {True}
    assert "✓" not in page.source and "has not been measured" in text(page.section("summary"))


def test_a_truth_of_some_images_judges_only_those(job, tmp_path):
    truth = dict(list(job.truth.items())[:30])
    report(job.annotations, tmp_path / "r.html", truth=truth)
    page = Page(tmp_path / "r.html")
    assert "does not list the other 60 images" in text(page.section("measures"))
    marks = {(id_of(item) in truth, item[1].find("span") is not None) for item in page.root.iter("li")}
    assert marks == {(True, True), (False, False)}
    assert "All 90 images The 30 that the truth lists" in text(page.section("concepts"))
    given, true = job.annotations.assigned[:, 0], job.true[:30, 0]
    wanted = {"Assigned": given.sum(), "Assigned here": given[:30].sum(), "True": true.sum()}
    assert page.table()[NAMES[0]].items() >= {title: str(count) for title, count in wanted.items()}.items()
    rare = {name for name, count in zip(NAMES, job.true[:30].sum(axis=0), strict=True) if count < 10}
    assert {text(name) for name in page.root.findall(".//p[@class='few_true']//bdi")} == rare != set()


def test_a_truth_without_ids_follows_the_first_run(job, tmp_path):
    runs = {"first": job.annotations, "reversed": job.annotations[::-1]}
    report(runs, tmp_path / "r.html", truth=list(job.truth.values()))
    chart = Page(tmp_path / "r.html").charts()["MF-samples"]
    assert chart["first"] == chart["reversed"]


def test_one_image_with_nothing_assigned(tmp_path):
    report([Annotations(["a"], ["cat"], [[0]], [[False]])] * 2, tmp_path / "r.html", seconds={"all": 0})
    assert Page(tmp_path / "r.html").table() == {"cat": {"Assigned": "0"}}


def test_only_readable_pictures_inside_the_folder_are_shown(tmp_path, caplog):
    (tmp_path / "pictures").mkdir()
    exif = Image.Exif()
    exif[315] = "a private name"
    Image.new("RGB", (900, 600), "red").save(tmp_path / "pictures/good.jpg", exif=exif)
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "outside.png")
    (tmp_path / "pictures/broken.jpg").write_text("no picture")
    absent = ["broken.jpg", "gone.jpg", "../outside.png", str(tmp_path / "outside.png")]
    report(random_annotations(["good.jpg", *absent], 1), tmp_path / "r.html", images=tmp_path / "pictures")
    page = Page(tmp_path / "r.html")
    [picture] = page.pictures().values()
    assert picture.size == (200, 133) and not picture.getexif()
    assert {item[0].text for item in page.root.iter("li")} == {None, *absent}
    assert "4 of the report's 5 images have no readable picture" in caplog.text


def test_pictures_come_from_each_ingested_folder_that_is_left(job, tmp_path, caplog):
    ids = [f"{image}.png" for image in job.annotations.ids[:2]]
    assert list(thumbnails.thumbnails(ids, None, [str(tmp_path / "gone"), str(job.pictures)])) == ids
    assert not thumbnails.thumbnails(ids, None, [str(tmp_path / "gone")]) and "--images" in caplog.text
    assert not thumbnails.thumbnails([f"../pictures/{ids[0]}"], None, [str(job.pictures)])


def test_many_concepts_and_noisy_pictures_stay_within_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(concept_facts, "MOST_ROWS", 30)
    monkeypatch.setattr(gallery, "MOST_CARDS", 20)
    monkeypatch.setattr(thumbnails, "BUDGET", 30_000)
    ids, random = [f"{n}.bmp" for n in range(25)], np.random.default_rng(0)
    for name in ids:
        Image.fromarray(random.integers(0, 256, (200, 200, 3), np.uint8)).save(tmp_path / name)
    annotations = random_annotations(ids, 500)
    report(annotations, tmp_path / "r.html", images=tmp_path)
    page = Page(tmp_path / "r.html")
    most = sorted(annotations.assigned.sum(axis=0), reverse=True)[:30]
    assert [int(row["Assigned"]) for row in page.table().values()] == most
    assert list(page.lists()) == list(page.table())[:10] and len(list(page.root.iter("li"))) == 20
    assert "30 most assigned of 500" in page.source and "10 most assigned of 500" in page.source
    pictures = page.pictures().values()
    assert len(pictures) == len(set(map(id_of, page.root.iter("li"))))
    assert sum(len(picture.fp.getvalue()) for picture in pictures) <= 30_000
