"""A real Ollama and a real llama.cpp, serving SmolLM2-135M. `tests/servers/install` installs them."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import snapshot_download

from tests.conftest import ROOT, free_port

HOME = Path(os.environ.get("MODEL_SERVERS") or ROOT / ".servers")
WINDOW = 4096
# One thread each: more would wait for each other by spinning, which is very slow beside other work.
MODELFILE = '''FROM {folder}
TEMPLATE """{{{{- range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop "<|im_end|>"
PARAMETER num_thread 1
'''


@contextmanager
def serving(command, ready, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=env, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(httpx2.HTTPError):
                    httpx2.get(ready).raise_for_status()
                    break
                time.sleep(0.1)
            assert process.poll() is None, f"{command[0]} ended"
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def ollama(require):
    """Yield the URL of an Ollama with a 4,096-token window and the model `tiny`."""
    program = HOME / "ollama" / "bin" / "ollama"
    require(program.exists(), "needs Ollama: run tests/servers/install ollama")
    host = f"127.0.0.1:{free_port()}"
    env = os.environ | {"OLLAMA_HOST": host, "OLLAMA_MODELS": str(HOME / "models"), "HOME": str(HOME)}
    env |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": str(WINDOW)}
    with serving([program, "serve"], f"http://{host}/api/version", env):
        if not httpx2.get(f"http://{host}/api/tags").json()["models"]:
            patterns = {"allow_patterns": ["*.json", "*.safetensors"], "ignore_patterns": ["*/*"]}
            # Copied, since Ollama does not follow the cache's links.
            folder = snapshot_download(
                "HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=HOME / "weights", **patterns
            )
            (HOME / "Modelfile").write_text(MODELFILE.format(folder=folder))
            subprocess.run(
                [program, "create", "tiny", "--quantize", "q8_0", "-f", HOME / "Modelfile"],
                env=env,
                check=True,
                capture_output=True,
            )
        yield f"http://{host}/v1"


@pytest.fixture(scope="session")
def llama_cpp(require, ollama):
    """Yield the URL of a llama.cpp server, which serves the GGUF file that Ollama made."""
    program = HOME / "llama.cpp" / "bin" / "llama-server"
    require(program.exists(), "needs llama.cpp: run tests/servers/install llama.cpp")
    blobs = [blob for blob in (HOME / "models" / "blobs").iterdir() if blob.read_bytes()[:4] == b"GGUF"]
    port = free_port()
    options = [
        "--chat-template",
        "chatml",
        "--ctx-size",
        WINDOW,
        "--parallel",
        1,
        "--threads",
        1,
        "--port",
        port,
    ]
    with serving(
        [program, "-m", min(blobs, key=lambda b: b.stat().st_size), *options],
        f"http://127.0.0.1:{port}/health",
    ):
        yield f"http://127.0.0.1:{port}/v1"
