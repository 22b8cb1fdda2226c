PYTHON ?= python3
BIN := .venv/bin
WINE_FOLDER ?= .wine
LIVE ?= test_clients test_dsh
# The demo reads the samples alone, whatever this machine's agents have.
DEMO := env -i PATH="$(PATH)" TERM="$(TERM)" LANG=C.UTF-8 HOME="$(CURDIR)/samples/home" BACKLORE_HOME="$(CURDIR)/.demo" $(BIN)/backlore
shown = @printf '\n$$ backlore %s\n' '$(1)'; $(DEMO) $(1)

.PHONY: demo test test-windows lint docs bench torture live clean

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: .venv/installed
	@rm -rf .demo
	$(call shown,sync)
	$(call shown,search --limit 3 AssertionError)
	$(call shown,search --limit 2 分页)
	$(call shown,fix --limit 1 "AssertionError: 47 != 37")
	$(call shown,cost --by model)

# Three workers fill two cores, since many tests wait for a server or a timer.
test: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal

# This needs Linux, root, Wine, MinGW and micromamba: see docs/systems.md.
test-windows:
	PYTHON=$(PYTHON) tests/windows/wine.sh $(WINE_FOLDER)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports
	$(BIN)/python docs/generate.py --check

docs: .venv/installed
	$(BIN)/python docs/generate.py

bench: .venv/installed
	$(BIN)/python bench/run.py $(BENCH)

torture: .venv/installed
	BACKLORE_TORTURE=1 $(BIN)/pytest --capture=no tests/faults tests/coordinator/test_appends.py tests/engine/test_query_oracle.py

# This needs Linux, root, npm, tmux, ip, Chromium, and a Python 3.11 in /usr/bin, since the sandbox hides every home folder.
# Each module starts a scripted model on the same port, so each gets a sandbox of its own.
live:
	test -d .live/clients || tests/live/live.sh install .live/clients 0.177.3 2.1.358
	/usr/bin/python3 -m venv .live/env && .live/env/bin/pip install --quiet --disable-pip-version-check . playwright deepseek-harness-runtime-bin==0.2.1rc2
	for tests in $(LIVE); do \
		LIVE_SHOW=$(CURDIR)/.live/env tests/live/live.sh run .live/clients "$$(mktemp -d)" $(CURDIR)/.live/env/bin/python -m unittest -v $$tests || exit; \
	done

clean:
	rm -rf .venv .demo .bench .live .wine build *.egg-info
