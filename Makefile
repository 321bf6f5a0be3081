PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-server lint format install lock

demo: install
	$(BIN)/rexgot ask --lm flan-t5-base
	$(BIN)/rexgot eval sample --lm flan-t5-base

# A thread each, or the two processes would fight over the cores.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# Runs against llama.cpp and `transformers serve` on loopback. Needs micromamba.
test-server: install build/llama/bin/llama-server build/smollm.gguf
	REXGOT_SERVERS=1 REXGOT_LLAMA_SERVER=$(CURDIR)/build/llama/bin/llama-server REXGOT_GGUF=$(CURDIR)/build/smollm.gguf \
		$(BIN)/pytest tests/lm/test_llama_cpp.py tests/lm/test_real_server.py

build/llama/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/build/llama --channel conda-forge 'llama.cpp=*=cpu*'

build/smollm.gguf: | install
	$(BIN)/pip install --quiet gguf
	mkdir -p build
	$(BIN)/python tests/lm/to_gguf.py $@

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
