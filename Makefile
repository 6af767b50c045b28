PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test checks kernels docs speed benchmarks

demo: .venv/installed
	$(BIN)/python examples/demo.py

# The checks use one core, so the kernels compile beside them.
test: .venv/installed
	$(MAKE) --jobs 2 checks kernels
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

checks: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build

kernels: .venv/installed
	$(BIN)/pgmgnn compile

docs: .venv/installed
	$(BIN)/mkdocs build

speed: .venv/installed runs/peers/installed
	$(BIN)/python -m benchmarks.speed $(if $(UAI),--uai $(UAI))

benchmarks: .venv/installed runs/peers/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'
	$(BIN)/python -m benchmarks $(UAI) $(if $(ONLY),--only $(ONLY))

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

runs/peers/installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv runs/peers
	runs/peers/bin/python -m pip install --quiet --requirement $<
	touch $@
