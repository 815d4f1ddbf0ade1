"""The app in a real browser, on a desktop and on a phone."""

from urllib.parse import urlencode

import pytest

import cdk_dask
from tests.app.client import IDS, MARKUP, NAMES, command, logged, true_concepts
from tests.report.browser import chromium, expect
from tests.synthetic import CONCEPTS, synthetic

pytestmark = pytest.mark.servers
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as it:
        yield it


@pytest.fixture(params=SCREENS)
def page(browser, request):
    """It may ask nothing of another host, raise no error and open no dialog."""
    requests, noise = [], []
    with browser.new_context(**SCREENS[request.param]) as context:
        tab = context.new_page()
        tab.is_phone = request.param == "phone"
        tab.on("request", lambda sent: requests.append(sent.url))
        tab.on("pageerror", lambda error: noise.append(error))
        tab.on("console", lambda message: "Failed to load" in message.text or noise.append(message.text))
        tab.on("dialog", lambda dialog: (noise.append(dialog.message), dialog.dismiss()))
        yield tab
    assert all(url.startswith("http://127.0.0.1:") for url in requests) and not noise


def press(page, title):
    """By touch on the phone, and by its key on the desktop."""
    if page.is_phone:
        page.wait_for_timeout(400)  # Two quicker taps are a double tap.
        page.locator(".caption + .choices, li[aria-current=true], .foot").get_by_text(title).tap()
    else:
        page.keyboard.press(title[0].lower())


def asked(page):
    return page.locator(".caption a").inner_text(), page.locator(".question bdi").inner_text()


def answer(page, title):
    question = asked(page)
    heading = page.locator(".question").element_handle()
    press(page, title)
    heading.wait_for_element_state("hidden")
    return question


def answers(folder):
    return logged(folder / "answers.jsonl")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_yes_no_skip_and_undo(page, app, folder):
    page.goto(app.url)
    expect(page.locator(".large img")).to_have_js_property("naturalWidth", 32)
    expect(page.get_by_role("button", name="Skip")).to_be_in_viewport(ratio=1)
    yes, no, skipped = (answer(page, title) for title in ("Yes", "No", "Skip"))
    assert answers(folder) == {yes: True, no: False} and len({yes, no, skipped, asked(page)}) == 4
    for question in (skipped, no):
        answer(page, "Undo")
        assert asked(page) == question
    assert answers(folder) == {yes: True, no: None} and fits(page)


def test_the_grid_asks_about_one_concept(page, app, folder):
    page.goto(app.url)
    page.get_by_label("Concept").select_option(NAMES[2])
    expect(page.locator(".question bdi")).to_have_text(NAMES[2])
    page.wait_for_url("**concept=*")
    page.locator("main:not([inert])").get_by_role("link", name="Grid").click()
    expect(page.locator(".asking img")).to_have_count(8)
    ids = [image.get_attribute("alt") for image in page.locator(".asking img").all()]
    for at in range(8):
        heading = page.locator(".question").element_handle()
        press(page, "Yes" if at % 2 else "No")
        heading.wait_for_element_state("hidden")
    assert answers(folder) == {(image, NAMES[2]): bool(at % 2) for at, image in enumerate(ids)}
    assert page.locator(".asking img").first.get_attribute("alt") not in ids and fits(page)


def test_a_kill_between_answers_loses_none_and_the_page_says_so(page, folder):
    with command(folder) as (process, url):
        page.goto(url)
        saved = {answer(page, "Yes"): True, answer(page, "No"): False}
        process.kill()
        process.wait()
        unanswered = asked(page)
        press(page, "Yes")
        expect(page.get_by_role("alert")).to_contain_text("The app has stopped")
        assert asked(page) == unanswered and answers(folder) == saved
    with command(folder) as (_, url):
        page.goto(url)
        expect(page.get_by_role("status")).to_contain_text("2 answers saved")
        saved[answer(page, "Yes")] = True
    assert answers(folder) == saved and len(saved) == 3


def test_browsing_keeps_users_text_as_text_and_the_readers_place(page, app, folder, monkeypatch):
    monkeypatch.setattr("cdk_dask.app.browse.PAGE", 16)
    page.goto(f"{app.url}#browse")
    expect(page.locator("#note")).to_have_text(MARKUP)
    page.get_by_role("link", name=NAMES[1]).click()
    page.get_by_role("button", name="Show more").click()
    image = page.locator(".tiles img").nth(25).get_attribute("alt")
    assert fits(page)
    page.locator(".tiles a").nth(25).click()
    expect(page.locator(".photo h1")).to_have_text(image)
    assert MARKUP in page.locator(".chips li").all_inner_texts()
    assert sorted(page.locator(".rows a").all_inner_texts()) == sorted(NAMES)
    page.get_by_role("button", name="Why?").first.click()
    expect(page.locator(".why").first).to_contain_text("Pictures like this one")
    assert page.locator("i, [onclick], [onerror], h1 b").count() == 0 and fits(page)
    page.get_by_role("button", name="Back").click()
    expect(page.locator(".tiles a").nth(25)).to_be_in_viewport()
    page.locator(".tiles li").nth(25).get_by_role("button", name="Yes").click()
    expect(page.locator("#unapplied")).to_have_text("1")
    assert answers(folder) == {(image, NAMES[1]): True}


def test_a_photo_is_found_by_its_name(page, app):
    page.goto(f"{app.url}#browse")
    page.get_by_role("searchbox").fill(IDS[17])
    page.keyboard.press("Enter")
    expect(page.locator(".tiles .name")).to_have_text([IDS[17]])
    expect(page.locator(".empty")).to_contain_text("image-text model")


def test_a_check_gives_figures_beside_the_tags(page, app, client):
    state = client.audit()
    for _ in range(29):
        image = state["question"]["id"]
        state = client.audit_answer(version=state["version"], id=image, present=true_concepts(image))
    page.goto(f"{app.url}#check")
    page.get_by_label(NAMES[1]).check()
    assert fits(page)
    page.get_by_role("button", name="Next").tap() if page.is_phone else page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Check 30 more")).to_be_visible()
    figures = client.audit()["result"]["figures"]
    shown = [int(text[:-1]) for text in page.locator(".figures b").all_inner_texts()]
    names = [prefix + name for name in ("precision", "recall", "f1") for prefix in ("", "tags_")]
    assert shown == pytest.approx([100 * figures[name]["value"] for name in names], abs=0.5) and fits(page)


def test_apply_shows_its_progress(page, app, client):
    client.answer(id=IDS[0], concept=NAMES[0], present=True)
    page.goto(f"{app.url}#apply")
    expect(page.locator("h1")).to_contain_text("1 answer")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text("Done", timeout=180_000)
    expect(page.locator("#unapplied")).to_be_hidden()


def test_a_collection_without_pictures_says_so(page, tmp_path):
    cdk_dask.run(**synthetic(60).inputs(), concepts=CONCEPTS, out=tmp_path, inline=True)
    with cdk_dask.serve(tmp_path, wait=False) as app:
        page.goto(f"{app.url}#answer?{urlencode({'concept': 'cat'})}")
        expect(page.locator("main .notice")).to_contain_text("--images")
        assert {answer(page, "Yes"): True} == answers(tmp_path)


def test_the_app_works_in_a_notebooks_frame(page, app, folder):
    page.set_content(app._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Yes").click()
    expect(frame.get_by_role("status")).to_contain_text("1 answer saved")
    assert list(answers(folder).values()) == [True]
