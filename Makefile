PYTHON ?= python3
# Avalanche 0.6.0 fails to import on Python 3.15.
AVALANCHE_PYTHON ?= python3.14
BIN := .venv/bin
ARGS ?= method=ewc scenario=cil

.PHONY: run test lint bench

run: .venv/installed-run
	$(BIN)/mmcl-run $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-run .venv-avalanche/installed
	$(BIN)/python benchmarks/$(if $(filter gpu,$(BENCH)),gpu,peers).py .venv-avalanche/bin/python $(filter-out gpu,$(BENCH))

# With our version of PyTorch, so that only the frameworks differ.
.venv-avalanche/installed: | .venv/installed-run
	$(AVALANCHE_PYTHON) -m venv .venv-avalanche
	.venv-avalanche/bin/pip install avalanche-lib==0.6.0 $$($(BIN)/pip list --format=freeze | grep '^torch==')
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev,pretrained]'
	touch $@ .venv/installed-run
