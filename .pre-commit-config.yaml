# The tools are those that `make lint` installs, so their versions come from requirements-dev.txt alone.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        types_or: [python, pyi, toml]
        pass_filenames: false
