PYTHON ?= python3
VENV ?= .venv
# The tests mostly wait, so several run at once even on two cores.
JOBS ?= 3
BIN := $(VENV)/bin

.PHONY: demo test lint lock gpu-check bench pictures

demo: $(VENV)/.gssr
	$(BIN)/gssr demo

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --all-extras --group ci --no-annotate \
		--custom-compile-command 'make lock' pyproject.toml --output-file requirements-dev.txt $(ARGS)

# In the user's own Python, which has the PyTorch that fits the GPU. It installs nothing.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(ARGS)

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

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt --editable '.[$*]'
	touch $@ $(VENV)/.gssr
