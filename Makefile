PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-install

demo: $(READY)
	$(BIN)/sim2wire demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# Needs Python 3.10 as well: on the PATH as python3.10, or named by BOARD_PYTHON.
test-install: $(READY)
	$(BIN)/pytest -m install

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Training needs Python 3.11 or later; name one with PYTHON=python3.11.")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[train,dev]"
	touch $@
