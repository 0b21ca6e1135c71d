PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-full lint bench reference

demo: $(VENV)/.installed  ## Trace, guard, score, replay and query a small support bot
	$(BIN)/otel-evals demo $(ARGS)

test: $(VENV)/.installed-dev  ## Everything that needs only Python
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-full: $(VENV)/.installed-models  ## The tests that need a browser, llama.cpp or hub models
	bash tests/install_browser.sh
	bash tests/install_compose.sh
	bash tests/install_full.sh
	$(BIN)/pytest -m full $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev  ## Ours and the peers', side by side; ARGS=--quick for a smoke run
	$(BIN)/python -m benchmarks $(ARGS)

reference: $(VENV)/.installed-dev  ## Write the generated pages of docs/ again
	$(BIN)/python -m tests.reference

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-models: $(VENV)/.installed-dev
	$(PIP) -e '.[models]'
	touch $@
