PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test streams lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q qmlcp
	$(BIN)/qmlcp warmup
	touch $@

demo: install
	$(BIN)/qmlcp demo

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The same tests with other random numbers, as in: make streams STREAM=2
STREAM ?= 1
streams:
	QMLCP_STREAM=$(STREAM) PYTHONPATH=$(CURDIR)/tests/streams $(MAKE) test

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
