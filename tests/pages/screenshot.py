"""Makes docs/images/workbench.png: python -m tests.pages.screenshot"""

import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.docs.scripted import script
from tests.pages.helpers import chromium, make_run, serving
from tests.stand_in import StandIn

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "workbench.png"


def main():
    with tempfile.TemporaryDirectory() as results, StandIn() as server:
        server.script = script
        make_run(server, results=results, name="sample-with-scripted-answers", max_judges=3)
        with serving("--results", results) as (address, _), chromium() as browser:
            page = browser.new_page(viewport={"width": 1200, "height": 860})
            page.goto(f"{address}/traces/sample-with-scripted-answers?subset=test&id=catering_order")
            page.locator("a.quotation").first.click()
            page.evaluate("scrollTo(0, 0)")
            Image.open(io.BytesIO(page.screenshot())).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
