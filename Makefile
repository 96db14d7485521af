PYTHON ?= python3
BIN := .venv/bin
# Servers that scripts/ensure-servers installs from conda-forge land here.
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test lint docs bench chaos check-install servers

demo: .venv/installed
	$(BIN)/eventstore demo

test: .venv/installed servers
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/installed docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the manual into site/. A broken link or anchor fails it.
docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: benchmarks/.venv/installed servers
	benchmarks/.venv/bin/python -m benchmarks $(ARGS)

chaos: .venv/installed servers
	$(BIN)/python -m tests.chaos
	$(BIN)/python -m tests.chaos.bank

check-install: servers
	PYTHON=$(PYTHON) scripts/check-install

servers:
	@scripts/ensure-servers

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Apart from the tests' tools: redis-py imports the OpenTelemetry SDK wherever it is installed.
benchmarks/.venv/installed: pyproject.toml
	$(PYTHON) -m venv benchmarks/.venv
	benchmarks/.venv/bin/pip install --quiet --editable '.[bench]'
	touch $@
