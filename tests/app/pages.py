"""The app's pages in Chromium, and what a person does on them."""

from contextlib import contextmanager

from tests.report.browser import expect

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True},
    "landscape": {"viewport": {"width": 740, "height": 340}, "has_touch": True, "is_mobile": True},
}


@contextmanager
def window(browser, screen="desktop"):
    """Its pages may ask nothing of another host, raise no error and open no dialog."""
    requests, noise = [], []
    with browser.new_context(**SCREENS[screen]) as context:
        context.on("request", lambda sent: requests.append(sent.url))
        context.on("weberror", lambda error: noise.append(error.error))
        context.on("console", lambda message: "Failed to load" in message.text or noise.append(message.text))
        context.on("dialog", lambda dialog: (noise.append(dialog.message), dialog.dismiss()))
        yield context
    assert all(url.startswith("http://127.0.0.1:") for url in requests) and not noise


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def settle(page):
    """Until every step is confirmed, and the page has been read again."""
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def asked(page):
    """The large question, once it can be answered."""
    settle(page)
    expect(button(page, "Yes")).to_be_enabled()
    return page.locator(".one img").get_attribute("alt"), page.locator(".question bdi").inner_text()


def answer(page, key):
    question = asked(page)
    page.keyboard.press(key)
    settle(page)
    return question


def checked(page):
    """The picture in Check, once it can be judged."""
    settle(page)
    expect(page.locator(".reply .primary")).to_be_enabled()
    return page.locator(".sheet img").get_attribute("alt")


def ids(page, selector=".tiles img"):
    return page.locator(selector).evaluate_all("images => images.map(image => image.alt)")


def fits(page):
    return page.locator("main").evaluate(
        "main => main.scrollWidth <= innerWidth && document.body.scrollWidth <= innerWidth"
    )


@contextmanager
def delayed(page, pattern):
    """Such requests wait until the end."""
    held, is_over = [], []
    page.route(pattern, lambda route: route.continue_() if is_over else held.append(route))
    yield held
    is_over.append(True)
    for route in held:
        route.continue_()


def fail_once(page, action, after_arriving=False):
    def fail(route):
        if after_arriving:
            route.fetch()
        route.abort()

    page.route(f"**/api/{action}", fail, times=1)


def press_as_the_next_picture_appears(page, key):
    """The worst moment for a second press. From within the page, so that a busy machine cannot delay it."""
    page.evaluate(
        """key => document.addEventListener("load", function press({ target }) {
            if (!target.closest?.(".subject")) return;
            document.removeEventListener("load", press, true);
            document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
            window.wasPressed = true;
        }, true)""",
        key,
    )
