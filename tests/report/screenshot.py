"""python -m tests.report.screenshot demo/report.html docs/report.png"""

import io
import sys
from pathlib import Path

from PIL import Image

from tests.report.browser import chromium

WIDTH = 1200

if __name__ == "__main__":
    report, picture = sys.argv[1:]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(Path(report).resolve().as_uri())
        down_to_the_second_concept = page.locator("article").nth(1).bounding_box()["y"]
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": down_to_the_second_concept}
        shot = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=clip)))
    shot.convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, kmeans=3).save(picture, optimize=True)
