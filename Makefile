PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs speed

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build
	$(BIN)/pgmgnn compile
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

docs: .venv/installed
	$(BIN)/mkdocs build

speed: .venv/installed runs/peers/installed
	$(BIN)/python -m benchmarks.speed $(if $(UAI),--uai $(UAI))

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

runs/peers/installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv runs/peers
	runs/peers/bin/python -m pip install --quiet --requirement $<
	touch $@
