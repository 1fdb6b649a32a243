import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def _ingested(tmp_path_factory):
    return tmp_path_factory.mktemp("ingested")


@pytest.fixture
def ingested(_ingested):
    """Starts the test with the real data that earlier tests ingested, which takes a second each time."""
    shutil.copytree(_ingested, "results/data")
    data = Path("results/data").absolute()
    yield
    shutil.copytree(data, _ingested, dirs_exist_ok=True)
