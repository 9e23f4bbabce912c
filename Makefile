PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
DEMO := .demo

.PHONY: demo test lint clean

demo: $(VENV)/installed
	rm -rf $(DEMO)
	$(BIN)/graphshuffle generate mag $(DEMO)/graph --scale 0.1 --parts 4
	$(BIN)/graphshuffle run $(DEMO)/graph $(DEMO)/parts --assignment $(DEMO)/graph/assignment --ranks 2
	$(BIN)/graphshuffle verify $(DEMO)/graph $(DEMO)/parts

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow" $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) $(DEMO) .envs

$(VENV)/installed: requirements.txt setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt -e .
	$(BIN)/python -m compileall -q graphshuffle
	touch $@

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps dgl==1.1.3
	touch $@
