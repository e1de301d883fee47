PYTHON ?= python3

.PHONY: demo test lint docs

demo: .venv-demo/ready
	.venv-demo/bin/probsurf demo

test: .venv/ready
	.venv/bin/pytest -n 2 --dist worksteal

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/ready
	.venv/bin/sphinx-build -W --keep-going -q docs build/docs

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[test,lint,docs]'
	touch $@
