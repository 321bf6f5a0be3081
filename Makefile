PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint format install lock

demo: install
	$(BIN)/rexgot ask --lm flan-t5-base
	$(BIN)/rexgot eval sample --lm flan-t5-base

test: install
	$(BIN)/pytest --numprocesses 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

install: $(VENV)/.linked

$(VENV)/.dependencies: requirements.txt
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rexgot needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

$(VENV)/.linked: $(VENV)/.dependencies pyproject.toml
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

# Pins what pyproject.toml resolves to today. torch's own dependencies differ by platform, so pip picks those.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet torch==2.13.0 '.[dev]'
	build/lock/bin/pip freeze --exclude rexgot | sed 's/+cpu$$//' | grep -Eiv '^(nvidia-|cuda-|triton)' > requirements.txt
