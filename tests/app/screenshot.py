"""python -m tests.app.screenshot demo docs/app.png"""

import io
import sys

from PIL import Image

import cdk_dask
from tests.report.browser import chromium

if __name__ == "__main__":
    folder, picture = sys.argv[1:]
    with cdk_dask.serve(folder, wait=False) as app, chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 700})
        page.goto(f"{app.url}#answer?layout=grid", wait_until="networkidle")
        shot = Image.open(io.BytesIO(page.screenshot()))
    shot.convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, kmeans=3).save(picture, optimize=True)
