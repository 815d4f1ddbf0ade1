"""Each page shows the present state, says what a step changed, and fits its screen."""

import re
from urllib.parse import urlencode

import pytest

import cdk_dask
from tests.app.client import IDS, MARKUP, NAMES, checks, said
from tests.app.pages import asked, button, checked, fits, ids, settle, window
from tests.report.browser import expect
from tests.synthetic import CONCEPTS, synthetic

pytestmark = pytest.mark.servers
RED = urlencode({"name": NAMES[0]})


@pytest.mark.parametrize("screen", ["phone", "landscape"])
def test_every_page_fits_a_phone_and_keeps_users_text_as_text(browser, app, client, screen):
    client.answer(id=IDS[0], concept=NAMES[0], present=True)
    photo = f"photo?{urlencode({'id': IDS[0], 'concept': NAMES[1]})}"
    with window(browser, screen) as phone:
        page = phone.new_page()
        for view, in_sight in {
            "answer": [".question", ".one .frame", ".one .choices"],
            "check": [".sheet .frame", ".sheet .choices", ".ticks"],
            "answer?layout=grid": [".question", ".asking li"],
            **dict.fromkeys(
                ["browse", f"concept?{RED}", photo, "answers", "concepts", f"edit?{RED}", "apply"], []
            ),
        }.items():
            page.goto(f"{app.url}#{view}")
            settle(page)
            for selector in in_sight:
                expect(page.locator(selector).first).to_be_in_viewport(ratio=0.99)
            assert fits(page) and page.locator("bdi *, [onclick], [onerror]").count() == 0, view
        expect(page.locator("#note")).to_have_text(MARKUP)


def test_an_answer_shows_the_counts_the_label_and_the_photos_that_followed(page, app, client):
    page.goto(f"{app.url}#concept?{RED}")
    settle(page)
    shown = ids(page)
    for tile in page.locator(".tiles li").all():  # A lone No moves little.
        before = client.concept(name=NAMES[0])["assigned"]
        button(tile, "No").click()
        settle(page)
        if page.get_by_role("status").get_by_role("link").count():
            break
    expect(tile.locator(".label").first).to_have_text(re.compile("not assigned|doubted"))
    after = client.concept(name=NAMES[0])["assigned"]
    assert after < before - 1 and ids(page)[: len(shown)] == shown
    expect(page.locator(".switch a").first).to_have_text(f"Assigned {after}")
    expect(page.get_by_role("status")).to_contain_text(f"Also removed {before - after - 1} similar photo")
    page.get_by_role("status").get_by_role("link").click()
    expect(page.locator(".tiles .label:not(.score)")).to_have_text(
        [re.compile("not assigned|doubted")] * (before - after - 1)
    )
    button(page, "Undo").click()
    settle(page)
    assert client.concept(name=NAMES[0])["assigned"] == before


def test_back_keeps_the_pages_and_the_place_even_after_an_answer_and_a_reload(page, app):
    page.goto(f"{app.url}#search?text=trip")
    page.get_by_role("button", name="Show more").click()
    image = page.locator(".tiles img").nth(55).get_attribute("alt")
    page.locator(".photo-link").nth(55).click()
    expect(page.locator(".photo h1")).to_have_text(image)
    button(page.locator(".rows li", has_text=NAMES[0]), "Why?").click()
    expect(page.locator(".why")).to_contain_text(re.compile(f"“{NAMES[0]}” is (not )?assigned because"))
    button(page.locator(".rows li", has_text=NAMES[1]), "Yes").click()
    settle(page)
    for step in (page.go_back, page.reload):
        step()
        expect(page.locator(".tiles img").nth(55)).to_be_in_viewport()
    page.goto(f"{app.url}#answers")
    expect(page.locator(".tiles .name")).to_have_text([NAMES[1]])


def test_a_search_by_name_goes_on_past_one_page_and_says_when_it_finds_nothing(page, app):
    page.goto(f"{app.url}#browse")
    page.get_by_role("searchbox").fill("trip 1")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".tiles .name")).to_have_text(IDS[1::2])
    page.get_by_role("searchbox").fill("zebra")
    page.keyboard.press("Enter")
    expect(page.locator(".none")).to_have_text("No photo has “zebra” in its name.")


def test_concepts_are_found_starred_added_and_renamed(page, app, folder):
    page.goto(f"{app.url}#concepts")
    page.get_by_role("searchbox").fill("ocean")
    expect(page.locator(".tree .title a")).to_have_text([NAMES[2]])
    page.locator(".star").click()
    page.get_by_role("link", name="Add a concept").click()
    for name, words in [(" ", "needs a name"), (NAMES[0], "already")]:
        page.get_by_label("Name", exact=True).fill(name)
        button(page, "Add").click()
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.get_by_role("alert")).not_to_contain_text(re.compile(r"line \d|\$\."))
    page.get_by_label("Name", exact=True).fill("teal")
    page.get_by_label("Under").fill("Colours")
    button(page, "Add").click()
    expect(page.locator(".tree .heading + li")).to_contain_text("tealnew")
    page.get_by_role("link", name="Answer", exact=True).click()
    assert asked(page)[1] == NAMES[2] and (folder / "list.txt").read_text().endswith("Colours|teal\n")


def test_a_finished_check_shows_its_figures(page, app, client):
    checks(client, 29)
    client.leave()
    page.goto(f"{app.url}#check")
    checked(page)
    expect(page.locator(".sheet .status")).to_contain_text("So far: F1")
    page.keyboard.press("Enter")
    expect(button(page, "Check 30 more")).to_be_visible()
    result = client.audit()["result"]
    shown = [int(text[:-1]) for text in page.locator(".figures b").all_inner_texts()]
    names = [prefix + name for name in ("f1", "precision", "recall") for prefix in ("", "tags_")]
    assert shown == pytest.approx([100 * result["figures"][name]["value"] for name in names], abs=0.5)
    expect(page.locator(".verdict")).to_contain_text(result["verdict"]["detail"])


def test_apply_says_what_it_changes_and_a_check_in_another_tab_goes_on(page, app, client):
    [best] = client.pictures(source={"kind": "assigned", "concept": NAMES[0]}, more=1)["items"]
    client.answer(id=best["id"], concept=NAMES[0], present=False)
    other = page.context.new_page()
    other.goto(f"{app.url}#check")
    checked(other)
    page.goto(f"{app.url}#apply")
    expect(page.locator("h1")).to_contain_text("1 answer")
    promised = ids(page, ".changes.pending img")
    button(page, "Apply").click()
    expect(page.locator(".verdict")).to_contain_text(
        "Rewritten: the annotations and the report", timeout=180_000
    )
    assert ids(page, ".changes.applied img") == promised != []
    expect(page.locator("h1")).to_have_text("The files hold all your answers")
    expect(button(page, "Apply")).to_be_disabled()
    expect(other.locator(".notice")).to_contain_text("a new check has begun")
    checked(other)
    other.keyboard.press("Enter")
    expect(other.locator(".sheet .status")).to_contain_text("1 of 30")


def test_keywords_are_refused_written_and_undone(page, archive):
    with cdk_dask.serve(archive / "run", wait=False) as app:
        page.goto(f"{app.url}#write")
        keyword = page.locator(".keywords > li").first
        refused, kept = (keyword.locator("img").nth(at).get_attribute("alt") for at in (0, 1))
        word = keyword.locator("h2 bdi").inner_text()
        button(keyword, "Refuse").first.click()
        expect(keyword.locator("h2")).to_contain_text("1 refused")
        promised = page.locator("h1").inner_text().replace("to add", "added")
        button(page, "Write").click()
        expect(page.locator(".verdict")).to_have_text(f"Written: {promised}.")
        sidecars = {path.name.removesuffix(".xmp"): path.read_text() for path in archive.glob("photos/*.xmp")}
        assert word in sidecars[kept] and word not in sidecars.get(refused, "")
        button(page, "Undo the last write").click()
        expect(page.locator(".verdict")).to_contain_text("Undone")
        assert not list(archive.glob("photos/*.xmp"))


def test_a_page_starts_afresh_when_a_run_renames_its_photos(page, archive):
    with cdk_dask.serve(archive / "run", wait=False) as app:
        page.goto(app.url)
        image, _ = asked(page)
        (archive / "photos" / image).rename(archive / "photos/renamed.jpg")
        tags = cdk_dask.Collection(archive / "run/collection").to_frame().set_index("id")["tags"]
        tags = {id.replace(image, "renamed.jpg"): list(own) for id, own in tags.items()}
        with page.expect_event("load", timeout=120_000):
            inputs = {"images": archive / "photos", "views": "colour", "tags": tags}
            cdk_dask.run(**inputs, concepts=["red", "blue"], out=archive / "run", inline=True)
        assert asked(page)[0] != image


def test_a_collection_without_pictures_says_so(page, tmp_path):
    cdk_dask.run(**synthetic(60).inputs(), concepts=CONCEPTS, out=tmp_path, inline=True)
    with cdk_dask.serve(tmp_path, wait=False) as app:
        page.goto(f"{app.url}#answer?concept=cat")
        expect(page.locator("main .notice")).to_contain_text("--images")
        button(page, "Yes").click()
        expect(page.get_by_role("status")).to_contain_text("Yes for “cat”")
        page.goto(f"{app.url}#write")
        expect(page.locator(".empty")).to_contain_text("Apply")


def test_the_app_works_in_a_frame_with_no_jupyter_server(page, app, client):
    page.set_content(app._repr_html_())
    frame = page.frame_locator("iframe")
    button(frame, "Yes").click()
    expect(frame.get_by_role("status")).to_contain_text("Yes for")
    assert list(said(client).values()) == [True]
