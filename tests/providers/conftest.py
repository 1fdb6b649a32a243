import pytest

from tests.library.conftest import judge  # noqa: F401


@pytest.fixture
def route(server, monkeypatch):
    """Return the settings that send a model to the stand-in server by the route that its name implies."""
    root = server.url.removesuffix("/v1")
    urls = {"OPENROUTER": server.url, "OPENAI": server.url, "ANTHROPIC": root, "GOOGLE_GEMINI": root}
    for provider, url in urls.items():
        monkeypatch.setenv(f"{provider}_BASE_URL", url)
        monkeypatch.setenv(f"{provider.partition('_')[0]}_API_KEY", "not-a-real-key")
    return lambda model: {"model": model} | ({"base_url": None} if {"/", ":"} & set(model) else {})
