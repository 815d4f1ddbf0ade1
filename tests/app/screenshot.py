"""python -m tests.app.screenshot demo docs/app.png"""

import sys

import cdk_dask
from tests.report.browser import chromium

if __name__ == "__main__":
    folder, picture = sys.argv[1:]
    with cdk_dask.serve(folder, wait=False) as app, chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 730})
        page.goto(f"{app.url}#answer?layout=grid", wait_until="networkidle")
        page.screenshot(path=picture)
