PYTHON ?= python3
BIN := .venv/bin
# Kernels call each other across files, but numba's cache watches only each one's own file.
KERNELS := $(shell grep -rlE '@kernel|@inlined' pgmgnn --include='*.py')

.PHONY: demo test speed

demo: .venv/kernels
	$(BIN)/python examples/demo.py

test: .venv/kernels
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

speed: .venv/kernels runs/peers/installed
	$(BIN)/python -m benchmarks.speed $(if $(UAI),--uai $(UAI))

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv/kernels: .venv/installed $(KERNELS)
	find pgmgnn -name '*.nb[ic]' -delete
	touch $@

runs/peers/installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv runs/peers
	runs/peers/bin/python -m pip install --quiet --requirement $<
	touch $@
