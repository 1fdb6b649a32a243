"""The transports that carry many requests at once: each provider's batch API, and a folder of files."""

from autojudge.errors import RunStopped
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.transports.batch.anthropic import AnthropicBatches
from autojudge.gateway.transports.batch.base import BatchTransport
from autojudge.gateway.transports.batch.gemini import GeminiBatches
from autojudge.gateway.transports.batch.openai import OpenAIBatches
from autojudge.gateway.transports.batch.openrouter import OpenRouterBatches

__all__ = ["batch_api_of"]


def batch_api_of(endpoint: Endpoint) -> BatchTransport:
    """Return the batch API of a model's provider, or raise RunStopped if it has none."""
    if not endpoint.has_batch_api:
        server = endpoint.served.server or "its server"
        raise RunStopped(f"{endpoint.name}: {server} has no batch API; leave out --batch, or use --batch-dir")
    if endpoint.kind == "openrouter":
        return OpenRouterBatches(endpoint)
    own = {"anthropic": AnthropicBatches, "google": GeminiBatches} if endpoint.kind == "provider" else {}
    return own.get(endpoint.provider or "", OpenAIBatches)(endpoint)
