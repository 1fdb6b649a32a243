from importlib.util import find_spec

import pytest

from tests.langfuse_io.receiver import Receiver


@pytest.fixture
def receiver(request, monkeypatch, require):
    require(find_spec("langfuse"), 'needs pip install ".[langfuse]"')
    with Receiver(legacy=getattr(request, "param", "v4") == "v3") as receiver:
        for name, value in receiver.env.items():
            monkeypatch.setenv(name, value)
        yield receiver
