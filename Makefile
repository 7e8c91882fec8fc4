# Needs only Python 3.11 or later and make. Choose another interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
VENV ?= .venv
OUT ?= results
BIN := $(VENV)/bin

# CUDA 13 needs NVIDIA's driver 580 or later, and compute capability 7.5 or more on every card.
query = $(shell nvidia-smi --query-gpu=$(1) --format=csv,noheader 2>/dev/null | grep '^[0-9]' | sort -n | head -1)
DRIVER := $(firstword $(subst ., ,$(call query,driver_version)))
CAPABILITY := $(or $(subst .,,$(call query,compute_cap)),0)
ACCELERATOR := $(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && [ $(CAPABILITY) -ge 75 ] && echo '[cuda]' || echo '[cuda12]'))

.PHONY: sweep test test-slow lint bench docs gpu

sweep: $(VENV)/has-jaxmf
	$(BIN)/jaxmf sweep $(CONFIG) --out $(OUT)

test: $(VENV)/has-test
	$(BIN)/python -m pytest $(if $(DRIVER),,-n auto --maxprocesses 4)

test-slow: $(VENV)/has-test
	$(BIN)/python -m pytest -m slow

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(TOPICS)

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

# Installs nothing: for a GPU machine whose Python already has the dependencies, pytest and pytest-xdist.
# The tests mostly wait for the compiler, which runs on the host, so several processes share the card.
gpu:
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON) -m pytest -m "accelerator and not slow" -q -n auto --maxprocesses 12
	$(PYTHON) -m benchmarks gpu --update

$(VENV)/has-jaxmf: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".$(ACCELERATOR)"
	touch $@

$(VENV)/has-%: $(VENV)/has-jaxmf
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
