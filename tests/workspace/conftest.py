import pytest

import autojudge
from tests.workspace.scripts import MODEL, write


@pytest.fixture
def workspace(tmp_path):
    return write(tmp_path / "workspace", {"src/model.py": MODEL, "results/score.txt": "RMSE: 0.33\n"})


@pytest.fixture
def verify(server, workspace):
    """`autojudge.verify` on the stand-in server, with a ledger that lasts for the test."""

    def verify(requirements=("An SVR is fitted.",), trajectory=None, folder=workspace, **settings):
        usual = {"model": "any", "base_url": server.url, "store": "ledger.sqlite", "retry_wait": 0.001}
        return autojudge.verify(folder, requirements, trajectory, **usual | settings)

    return verify
