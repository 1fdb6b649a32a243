run := "python3 bootstrap.py"

# List the recipes
default:
    @just --list

# Judge two sample traces on a tiny local model
quickstart:
    {{run}} autojudge run quickstart

# Run the tests
test *arguments:
    {{run}} pytest {{arguments}}

# Run the main job on a real Ollama and a real llama.cpp server, which micromamba installs
servers:
    tests/servers/install ollama llama.cpp
    {{run}} pytest tests/servers -n0 -m "slow or not slow"

# Check style, types and layers
lint:
    {{run}} ruff check .
    {{run}} ruff format --check .
    {{run}} mypy
    {{run}} lint-imports

# Format the code
format:
    {{run}} ruff check --fix .
    {{run}} ruff format .

# Measure speed, memory and billing beside Inspect Scout
perf *arguments:
    {{run}} python -m tests.perf {{arguments}}

# Run the tests with the oldest versions that pyproject.toml allows, in an environment of their own
floors *arguments:
    {{run}} uv venv --clear --quiet build/floors
    {{run}} uv pip install --python build/floors --quiet --resolution lowest-direct --editable ".[local,langfuse,cluster]"
    {{run}} uv pip install --python build/floors --quiet --group dev
    build/floors/bin/python -m pytest {{arguments}}

# Pin the dependencies; add --upgrade for newer ones
pin *arguments:
    {{run}} uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 --no-header --no-annotate --quiet --output-file constraints.txt {{arguments}}
