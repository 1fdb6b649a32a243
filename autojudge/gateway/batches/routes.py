"""Which transport carries each model's batches."""

from pathlib import Path
from typing import TYPE_CHECKING

from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.transports.batch import batch_api_of
from autojudge.gateway.transports.batch.base import BatchTransport
from autojudge.gateway.transports.batch.files import FileBatches

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway


class Routes:
    """Builds each transport once. A batch is collected the way it went, whatever the settings say now."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._transports: dict[tuple[str, str | None], BatchTransport] = {}
        self.folder = str(folder) if (folder := gateway.delivery.folder) else None

    def to(self, model: str, folder: str | None) -> BatchTransport:
        """Return the transport to a model through a folder, or else through its provider's batch API."""
        if (model, folder) not in self._transports:
            self._transports[model, folder] = self._build(model, folder)
        return self._transports[model, folder]

    def _build(self, model: str, folder: str | None) -> BatchTransport:
        gateway = self._gateway
        if not folder:
            return batch_api_of(gateway.endpoint(model))

        def used() -> list[str]:
            return [batch.name or "" for batch in gateway.store.batches.known() if batch.folder == folder]

        return FileBatches(Endpoint(model, gateway.settings, offline=True), Path(folder), used)

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()
