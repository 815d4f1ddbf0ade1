"""python -m tests.app.screenshot demo docs/app.png"""

import sys

import cdk_dask
from tests.report.browser import chromium, expect

if __name__ == "__main__":
    folder, picture = sys.argv[1:]
    with cdk_dask.serve(folder, wait=False) as app, chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 730})
        page.goto(f"{app.url}#answer?layout=grid", wait_until="networkidle")
        expect(page.get_by_role("button", name="Yes").last).to_be_enabled()
        page.screenshot(animations="disabled", path=picture)
