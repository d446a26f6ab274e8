PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# One test process for each core, each with one thread, since waiting threads spin.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

.PHONY: serve test test-all lint install install-dev

serve: install
	$(BIN)/capsserve serve $(ARGS)

test: install-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: install-dev
	$(PYTEST) $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

install: .venv/.installed
install-dev: .venv/.installed-dev

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# TensorRT-RTX has builds for x86-64 Linux and Windows only; elsewhere its tests skip.
RTX := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),rtx$(shell echo ,))

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$(RTX)train,ray,parquet,dev]'
	touch $@ .venv/.installed
