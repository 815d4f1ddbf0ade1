"""The page in a real browser."""

import re
import subprocess

import numpy as np
import pytest

from cdk_dask import Annotations
from cdk_dask.reporting import report
from tests.report.browser import chromium, expect
from tests.report.pages import MARKUP, NAMES, random_annotations

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def visit(tab):
    """Opens a page. Until the test ends, it may fetch nothing and say nothing."""
    requests, noise, opened = [], [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: noise.append(message.text),
        "pageerror": lambda error: noise.append(error),
        "dialog": lambda dialog: (noise.append(dialog.message), dialog.dismiss()),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def go(path, width=1200):
        opened.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    yield go
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert [url for url in requests if not url.startswith("data:")] == opened and not noise


@pytest.fixture(scope="module")
def full(job):
    out, runs = job.folder / "browser.html", {MARKUP: job.annotations, "W" * 200: job.annotations}
    report(runs, out, truth=job.truth, images=job.pictures, seconds={MARKUP: 1}, note=MARKUP, **job.stores)
    return out


def test_markup_stays_text(job, full, visit):
    page = visit(full)
    assert sorted(page.locator("h3 bdi").all_inner_texts()) == sorted(NAMES)
    assert sorted(page.locator(".sortable tbody th").all_inner_texts()) == sorted(NAMES)
    assert page.title().endswith(MARKUP)
    for selector in (".note", ".lead bdi", "#time th", "#runs th"):
        assert page.locator(selector).first.inner_text() == MARKUP

    page.locator(".wrong .picture").first.click()
    image, tags = page.locator("dialog p").inner_text().split("\n")[::2]
    assert sorted(tags.removeprefix("Tags: ").split(", ")) == sorted(job.tags[image]) and MARKUP in tags
    assert (
        page.locator("img, bdi i, [onclick], [onerror]").count() == 0 and page.locator("script").count() == 1
    )
    page.get_by_role("button", name="Close").click()
    assert page.locator("dialog").is_hidden()


def test_ids_in_place_of_pictures_stay_text(job, visit, tmp_path):
    report(job.annotations, tmp_path / "r.html")
    shown = visit(tmp_path / "r.html").locator("li button").all_inner_texts()
    assert len(shown) == 24 and set(shown) <= set(job.annotations.ids)


def test_thumbnails_decode_and_links_lead_to_their_concepts(full, visit):
    page = visit(full)
    widths = page.locator("li .picture").evaluate_all(
        """cards => Promise.all(cards.map(async card => {
            const image = new Image();
            image.src = getComputedStyle(card).backgroundImage.slice(5, -2);
            await image.decode();
            return image.naturalWidth;
        }))"""
    )
    assert set(widths) == {24}
    page.locator(".sortable").get_by_role("link", name=NAMES[2]).click()
    assert page.locator(":target h3 bdi").inner_text() == NAMES[2]
    page.locator(":target").get_by_role("link", name="Back to the table").click()
    assert page.locator("tr:target th").inner_text() == NAMES[2]
    expect(page.locator("tr:target")).to_be_in_viewport()


def test_a_double_click_leaves_the_picture_open(full, visit):
    page = visit(full)
    page.locator("li .picture").first.dblclick()
    assert page.locator("dialog").is_visible()
    page.mouse.click(5, 5)
    assert page.locator("dialog").is_hidden()


def test_every_column_is_printed(job, visit, tmp_path):
    report(job.annotations, tmp_path / "r.html", truth=dict(list(job.truth.items())[:40]), **job.stores)
    page = visit(tmp_path / "r.html", width=680)  # A4, less its margins
    page.emulate_media(media="print")
    last = page.locator(".headings th").last.bounding_box()
    page.emulate_media(media="null")  # the tab is shared, and "screen" would hold for later printing too
    assert last["x"] + last["width"] <= 680


def test_each_printed_page_of_the_table_has_its_headings_and_each_photo_its_name(job, visit, tmp_path):
    def printed():
        visit(tmp_path / "r.html").pdf(path=tmp_path / "r.pdf", format="A4")
        return subprocess.check_output(["pdftotext", "-layout", tmp_path / "r.pdf", "-"], text=True).split(
            "\f"
        )

    report(random_annotations([str(n) for n in range(9)], 120), tmp_path / "r.html")
    table = [page for page in printed() if re.search(r"^ *concept \d+ +\d+$", page, re.MULTILINE)]
    assert len(table) > 1 and all(re.search("Concept +Assigned", page) for page in table)
    report(job.annotations, tmp_path / "r.html", images=job.pictures, overwrite=True)
    best = job.annotations.top(NAMES[0], 1)["id"][0]
    assert best[:8] in "".join(printed())


def test_a_photo_with_many_tags_opens_at_its_top(full, visit):
    page = visit(full)
    page.locator("li p").first.evaluate("words => words.append('tag '.repeat(2000))")
    page.locator("li .picture").first.click()
    expect(page.locator("dialog .picture")).to_be_in_viewport(ratio=1)


def test_names_stay_in_sight_on_a_phone_and_sorting_shows_the_top(visit, tmp_path):
    annotations = random_annotations([str(n) for n in range(50)], 60)
    truth = dict(zip(annotations.ids, annotations.assigned_lists(), strict=True))
    report(annotations, tmp_path / "r.html", truth=truth)
    page = visit(tmp_path / "r.html", width=360)
    page.locator(".scroll").scroll_into_view_if_needed()
    page.locator(".scroll").evaluate("box => box.scrollTo(9999, 9999)")
    expect(page.locator(".sortable tbody th").last).to_be_in_viewport()
    page.get_by_role("button", name="AP", exact=True).click()
    expect(page.locator(".sortable tbody th").first).to_be_in_viewport()


def test_a_phone_needs_no_sideways_scrolling(full, visit):
    assert visit(full, width=340).evaluate("document.documentElement.scrollWidth") == 340


def test_sorting(visit, tmp_path):
    ids, names = [str(n) for n in range(1200)], ["b 10", "Zebra", "b 9", "apple"]
    assigned = np.arange(1200)[:, None] < [90, 1100, 200, 5]
    truth = dict.fromkeys(ids, names[:3])  # apple has no recall
    report(Annotations(ids, names, assigned, assigned), tmp_path / "r.html", truth=truth)
    page = visit(tmp_path / "r.html")

    def after_clicking(title):
        page.get_by_role("button", name=title).click()
        assert page.locator("[aria-sort]").inner_text() == title
        return page.locator(".sortable tbody th").all_inner_texts()

    assert after_clicking("Assigned") == ["apple", "b 10", "b 9", "Zebra"]
    assert after_clicking("Recall") == ["Zebra", "b 9", "b 10", "apple"]
    assert after_clicking("Recall") == ["b 10", "b 9", "Zebra", "apple"]
    assert after_clicking("Concept") == ["apple", "b 9", "b 10", "Zebra"]
    assert after_clicking("Concept") == ["Zebra", "b 10", "b 9", "apple"]


def test_the_policy_stops_any_other_script(full, tab, tmp_path):
    edited = full.read_text().replace("</body>", "<script>document.title = 'ran'</script></body>")
    (tmp_path / "edited.html").write_text(edited)
    with tab.expect_console_message(lambda message: "Content Security Policy" in message.text):
        tab.goto((tmp_path / "edited.html").as_uri())
    assert tab.title() != "ran"
