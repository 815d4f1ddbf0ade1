"""The page in a real browser."""

import numpy as np
import pytest

from cdk_dask import Annotations
from cdk_dask.reporting import report
from tests.report.browser import chromium
from tests.report.pages import MARKUP, NAMES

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
    image, tags = page.locator("dialog p").inner_text().split("\nTags: ")
    assert sorted(tags.split(", ")) == sorted(job.tags[image]) and MARKUP in tags
    assert page.locator("img, i, [onclick], [onerror]").count() == 0 and page.locator("script").count() == 1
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
    page.get_by_role("link", name=NAMES[2]).click()
    assert page.locator(":target h3 bdi").inner_text() == NAMES[2]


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
