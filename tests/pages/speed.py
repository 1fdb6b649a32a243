"""Times the Workbench on a run of 10,000 traces: python -m tests.pages.speed"""

import tempfile
import time
from pathlib import Path

import httpx

from tests.pages.helpers import plant_orders, serving

TRACE = "/traces/large?subset=all&id=t5001&value=errors.category%3Dtool_use"
STEPS = {
    "The run's page, at first": "/runs/large",
    "The run's page, again": "/runs/large",
    "A filter, page 10": "/runs/large?value=errors.category%3Dtool_use&meta=release%3Dv1&page=10",
    "A search of all the steps": "/runs/large?q=zebra",
    "A trace within a filter": TRACE,
    "Saving a label": TRACE,
    "The random queue": "/queue/large",
    "The run's page, scored again": "/runs/large",
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results")
        plant_orders(folder, 10_000, padding=" More of the log." * 600, results=results, name="large")
        with (
            serving("--results", results) as (address, _),
            httpx.Client(base_url=address, follow_redirects=True, timeout=300, trust_env=False) as web,
        ):
            web.get("/")
            for name, path in STEPS.items():
                started = time.perf_counter()
                page = web.post(path, data={"action": "agree"}) if "Saving" in name else web.get(path)
                page.raise_for_status()
                print(f"{name}: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main()
