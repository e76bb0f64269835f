PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo test test-all lint docs bench

setup: $(VENV)/.ready

$(VENV)/.ready: setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sidmill needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python scripts/install_java.py
	$(BIN)/python -c 'from jobs.core.java import delta_jars; delta_jars()'
	touch $@

demo: setup
	$(BIN)/sidmill demo

test: lint
	$(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadfile

test-all: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(if $(DATA),,$(error Name the folder of public data sets: make bench DATA=FOLDER))
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(DATA) $(ARGS)

docs: setup
	$(BIN)/python scripts/write_reference.py
