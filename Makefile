PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-spark lint format wheel

demo: .venv/.run
	$(BIN)/driftline demo

test: .venv/.test
	$(BIN)/pytest --numprocesses=2 $(ARGS)

test-spark: .venv/.test
	$(BIN)/pip install --quiet --disable-pip-version-check pyspark
	$(BIN)/pytest -m spark

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

wheel: .venv/.lint
	$(BIN)/python .ci/check_wheel.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
