# The hooks use the project's own pinned tools, so that they agree with CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: python3 bootstrap.py ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: python3 bootstrap.py ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: python3 bootstrap.py mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: layers
        name: import layers
        entry: python3 bootstrap.py lint-imports
        language: system
        types: [python]
        pass_filenames: false
