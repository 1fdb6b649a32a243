"""Which API carries each model's batches."""

from pathlib import Path

from autojudge.errors import RunStopped
from autojudge.gateway.batches.apis.anthropic import AnthropicBatches
from autojudge.gateway.batches.apis.base import BatchApi
from autojudge.gateway.batches.apis.files import FileBatches
from autojudge.gateway.batches.apis.gemini import GeminiBatches
from autojudge.gateway.batches.apis.openai import OpenAIBatches
from autojudge.gateway.batches.apis.openrouter import OpenRouterBatches
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.services import Services


class Routes:
    """Builds each API's client once. A batch is collected the way it went, whatever the settings say now."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._apis: dict[tuple[str, str | None], BatchApi] = {}
        self.folder = str(folder) if (folder := services.delivery.folder) else None

    def to(self, model: str, folder: str | None) -> BatchApi:
        """Return the way to a model through a folder, or else its provider's batch API."""
        if (model, folder) not in self._apis:
            self._apis[model, folder] = self._build(model, folder)
        return self._apis[model, folder]

    def _build(self, model: str, folder: str | None) -> BatchApi:
        services = self._services
        if folder:
            offline = Endpoint(model, services.settings, offline=True)
            return FileBatches(offline, Path(folder), services.store.batches)
        if not (endpoint := services.endpoints[model]).has_batch_api:
            server = endpoint.served.server or "its server"
            raise RunStopped(f"{model}: {server} has no batch API; leave out --batch, or use --batch-dir")
        if endpoint.kind == "openrouter":
            return OpenRouterBatches(endpoint)
        own = {"anthropic": AnthropicBatches, "google": GeminiBatches} if endpoint.kind == "provider" else {}
        return own.get(endpoint.provider or "", OpenAIBatches)(endpoint)

    async def aclose(self) -> None:
        for api in self._apis.values():
            await api.close()
