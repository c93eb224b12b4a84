PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test test-cluster bench install

demo: $(READY)
	$(BIN)/calibray run muon-quick

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder

test-cluster: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/multinode/cluster.sh pytest -q tests/multinode

bench: $(READY)
	$(BIN)/python benchmarks/run_all.py

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
