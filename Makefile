PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# An editable install compiles nothing, and many images forbid Python to cache what it compiles.
COMPILE := $(BIN)/python -m compileall -q airflow_gpkg_quality
PYTEST := pytest -n auto --dist loadfile
OLDEST := apache-airflow==3.3.0 apache-airflow-providers-standard==1.15.0

.PHONY: demo test test-integration test-oldest lint ui cluster benchmarks docs clean

demo: .venv/installed  ## Publish a good delivery and block a bad one, in a real Airflow
	$(BIN)/python -m fixtures.demo

test: .venv/installed-dev  ## Run the tests that need no server or browser
	$(BIN)/python -m $(PYTEST) -m 'not services and not browser'

test-integration: .venv/installed-dev test-oldest  ## Run the rest: servers, browsers and the oldest Airflow
	$(BIN)/python -m $(PYTEST) -m 'services or browser'

test-oldest:  ## Run the DAG tests on the oldest Airflow that we claim
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable '.[dev]' $(OLDEST)
	.venv-oldest/bin/python -m $(PYTEST) -m airflow

lint: .venv/installed-dev  ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: .venv/installed  ## Start Airflow on loopback, with a few runs to look at
	$(BIN)/python -m fixtures.ui

cluster: .venv/installed-cluster  ## Run 40 gates on Celery, PostgreSQL, Redis and S3, and kill a worker
	$(BIN)/python -m fixtures.cluster

benchmarks: .venv/installed-benchmarks  ## Race the full check against its peers
	$(BIN)/python -m benchmarks.race

docs: .venv/installed  ## Rewrite the parts of the manual that are generated
	$(BIN)/python docs/generate.py

clean:
	rm -rf .venv .venv-oldest .demo benchmarks/data

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	$(COMPILE)
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	$(COMPILE)
	touch $@
