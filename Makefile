PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test test-all lint

quickstart: .venv/installed
	$(BIN)/ner-da fit --config quickstart

test: .venv/installed
	$(BIN)/pytest -q -n 2

# Adds the tests that download real weights or take minutes.
test-all: .venv/installed
	$(BIN)/pytest -q -n 2 -m ""

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ner-da needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
