PYTHON ?= python3
VENV ?= .venv
# The tests mostly wait, so several run at once even on two cores.
JOBS ?= 3
BIN := $(VENV)/bin

.PHONY: demo test lint bench pictures

demo: $(VENV)/.gssr
	$(BIN)/gssr demo

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.workload

# Needs pdftoppm, from poppler-utils.
pictures: demo
	pdftoppm -png -r 100 -singlefile -H 700 gssr_demo/demo.pdf docs/report

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.gssr: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]' pytest-xdist
	touch $@ $(VENV)/.gssr
