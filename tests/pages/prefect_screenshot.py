"""Makes docs/images/prefect.png: python -m tests.pages.prefect_screenshot"""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from autojudge_flows.server import start_server
from tests.docs.scripted import script
from tests.pages.helpers import chromium
from tests.stand_in import StandIn

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "prefect.png"


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, StandIn() as server:
        os.environ["PREFECT_HOME"] = folder
        os.environ["PREFECT_API_URL"] = start_server()
        server.script, server.delay = script, 1
        command = [sys.executable, "-m", "autojudge_ui", "run", "sample", "--name", "sample-scripted"]
        command += ["--base-url", server.url, "--model", "stand-in", "--concurrency", "4"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 840})
            page.goto(re.search(r"In Prefect: (\S+)", said)[1])
            page.get_by_role("button", name="Dismiss").click()  # Prefect's notice about its next UI
            page.wait_for_selector("canvas")
            page.wait_for_timeout(8000)  # The graph is drawn on a canvas, which cannot say when it is done.
            Image.open(io.BytesIO(page.screenshot())).convert("RGB").quantize(128).save(
                PICTURE, optimize=True
            )


if __name__ == "__main__":
    main()
