"""No input records what the person did not mean: with haste, delays, failures and two tabs."""

from urllib.parse import urlencode

import pytest

from tests.app.client import NAMES, Client, command, said
from tests.app.pages import (
    answer,
    asked,
    button,
    checked,
    delayed,
    fail_once,
    ids,
    press_as_the_next_picture_appears,
    settle,
    window,
)
from tests.report.browser import expect

pytestmark = pytest.mark.servers


def test_yes_no_skip_and_undo(page, app, client):
    page.goto(app.url)
    yes, no, skipped = (answer(page, key) for key in "yns")
    assert said(client) == {yes: True, no: False} and len({yes, no, skipped, asked(page)}) == 4
    for question in (skipped, no):
        answer(page, "u")
        assert asked(page) == question
    assert said(client) == {yes: True}


def test_typing_is_never_an_answer(page, app, client):
    page.goto(app.url)
    first = asked(page)
    page.get_by_role("combobox").click()
    page.keyboard.type("sky")
    expect(page.get_by_role("listbox")).to_have_text("No concept has that name.")
    page.get_by_role("combobox").fill("")
    page.keyboard.type('green" on')
    assert asked(page) == first
    page.keyboard.press("Enter")
    expect(page.locator(".question bdi")).to_have_text(NAMES[1])
    asked(page)
    page.evaluate(
        "for (const key of 'city') "
        "document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    )
    settle(page)
    assert said(client) == {}


def test_a_double_click_answers_once_and_only_the_cross_withdraws(page, app, client):
    page.goto(f"{app.url}#concept?{urlencode({'name': NAMES[0]})}")
    tile = page.locator(".tiles li").first
    button(tile, "No").dblclick()
    settle(page)
    button(tile, "No").click()
    settle(page)
    assert said(client) == {(ids(page)[0], NAMES[0]): False}
    button(tile, "Withdraw").click()
    settle(page)
    assert said(client) == {}


def test_a_second_press_does_not_judge_the_next_picture(page, app, client):
    page.goto(f"{app.url}#check")
    for ready, key, count in [
        (checked, "Enter", lambda: client.audit()["result"]["images"]),
        (asked, "y", lambda: len(said(client))),
    ]:
        first = ready(page)
        press_as_the_next_picture_appears(page, key)
        page.keyboard.press(key)
        page.keyboard.press(key)
        assert ready(page) != first and page.evaluate("window.wasPressed") and count() == 1
        page.get_by_role("link", name="Answer", exact=True).click()


def test_a_blank_or_broken_picture_takes_no_answer(page, app, client):
    with delayed(page, "**/picture/large*"):
        page.goto(app.url, wait_until="domcontentloaded")
        expect(button(page, "Skip")).to_be_enabled()
        page.keyboard.press("y")
        button(page, "No").click(force=True)
        settle(page)
    asked(page)
    page.route("**/picture/large*", lambda route: route.abort())
    page.reload()
    expect(button(page, "Skip")).to_be_enabled()
    expect(button(page, "Try again")).to_be_visible()
    page.keyboard.press("y")
    settle(page)
    assert said(client) == {}


def test_no_tap_is_dropped_while_the_server_is_slow(browser, app, client):
    with window(browser, "phone") as phone:
        page = phone.new_page()
        page.goto(f"{app.url}#answer?{urlencode({'concept': NAMES[2], 'layout': 'grid'})}")
        tiles = page.locator(".asking li")
        with delayed(page, "**/api/answer"):
            for at in range(6):
                tiles.nth(at).scroll_into_view_if_needed()
                button(tiles.nth(at), "Yes" if at % 2 else "No").tap()
            expect(page.locator("[aria-pressed=true]")).to_have_count(6)
            expect(page.locator(".question")).to_be_in_viewport(ratio=1)
            assert said(client) == {}
        settle(page)
        assert said(client) == {
            (id, NAMES[2]): bool(at % 2) for at, id in enumerate(ids(page, ".asking img")[:6])
        }


@pytest.mark.parametrize("after_arriving", [False, True])
def test_undo_takes_back_what_the_page_names_after_a_failure(page, app, client, after_arriving):
    page.goto(app.url)
    first, second = answer(page, "y"), answer(page, "n")
    fail_once(page, "undo", after_arriving)
    page.keyboard.press("u")
    expect(page.get_by_role("alert")).to_contain_text("did not reply")
    settle(page)
    if not after_arriving:
        assert said(client) == {first: True, second: False}
        answer(page, "u")
    expect(page.get_by_role("status")).to_contain_text("Undone: No")
    assert said(client) == {first: True}


def test_an_undo_of_an_answer_that_then_fails_undoes_no_other(page, app, client):
    page.goto(app.url)
    first, _ = answer(page, "y"), asked(page)
    with delayed(page, "**/api/answer") as held:
        with page.expect_request("**/api/answer"):
            page.keyboard.press("n")
        page.keyboard.press("u")
        held.pop().abort()
    settle(page)
    assert said(client) == {first: True}


@pytest.mark.parametrize("action", ["answer", "questions", "overview"])
def test_the_keys_work_after_a_failed_request_and_its_message_covers_nothing(page, app, client, action):
    page.goto(app.url)
    first = asked(page)
    page.route(f"**/api/{action}", lambda route: route.abort())
    page.keyboard.press("y")
    expect(page.get_by_role("alert")).to_be_visible()
    reply = page.locator(".reply").bounding_box()
    assert reply["y"] + reply["height"] <= page.get_by_role("alert").bounding_box()["y"]
    page.unroute(f"**/api/{action}")
    if action == "answer":
        page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_be_hidden()
    second = answer(page, "n")
    assert said(client) == ({first: False} if action == "answer" else {first: True, second: False})


def test_a_kill_between_answers_loses_none_and_the_page_says_so(page, folder):
    with command(folder) as (process, url):
        page.goto(url)
        saved, unanswered = {answer(page, "y"): True}, asked(page)
        process.kill()
        process.wait()
        page.keyboard.press("y")
        expect(page.get_by_role("alert")).to_contain_text("may not have been saved")
        assert asked(page) == unanswered
    with command(folder) as (_, url):
        assert said(Client(url)) == saved


def test_undo_in_check_brings_the_ticks_back(page, app, client):
    page.goto(f"{app.url}#check")
    first = checked(page)
    page.get_by_label(NAMES[1]).dblclick()
    page.keyboard.press("Enter")
    assert checked(page) != first
    expect(page.get_by_label(NAMES[1])).not_to_be_checked()
    page.keyboard.press("u")
    assert checked(page) == first and client.audit()["result"]["images"] == 0
    expect(page.get_by_label(NAMES[1])).to_be_checked()


def test_two_tabs_get_other_questions_and_replace_nothing_in_silence(page, app, client):
    other = page.context.new_page()
    for view, on_show in [("answer", asked), ("check", checked)]:
        page.goto(f"{app.url}#{view}")
        first = on_show(page)
        other.goto(f"{app.url}#{view}")
        assert on_show(other) != first
    for tab in (page, other):
        tab.goto(f"{app.url}#concept?{urlencode({'name': NAMES[0]})}")
    pair, tile = (
        (page.locator(".tiles img").first.get_attribute("alt"), NAMES[0]),
        other.locator(".tiles li").first,
    )
    with delayed(other, "**/api/answer"):
        button(tile, "Yes").click()
        button(page.locator(".tiles li").first, "No").click()
        settle(page)
    expect(other.get_by_role("alert")).to_contain_text("Another tab")
    expect(button(tile, "No")).to_have_attribute("aria-pressed", "true")
    assert said(client) == {pair: False}
    button(page, "Undo").click()
    expect(button(tile, "No")).to_have_attribute("aria-pressed", "false")
