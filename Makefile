# Every target sets up what it needs in .venv. docs/install.md has the CPU build of torch, and the steps without make.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
READY := .venv/.ready
LABEL := .venv-label

.PHONY: install demo test lint metadata label test-label test-install
install: $(READY)

$(READY): setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/python -m monai_cylindrical.demo runs/demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 -q

# The page's scripts are checked with Node, which nothing else needs.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes --package typescript@7.1.2 tsc
	npx --yes @biomejs/biome@2.6.12 check --error-on-warnings

# After bundle/models/model.pt has changed.
metadata: $(READY)
	$(BIN)/python -m monai_cylindrical.packing bundle

label: $(READY)
	$(BIN)/monai-cylindrical serve "$(or $(SCANS),$(error pass SCANS=FOLDER))" $(OPTIONS)

# MONAI Label needs older libraries, so its tests have an environment of their own. Its stock app imports torchvision,
# but runs none of the compiled operators. Version 0.15.2 is one that still imports when those do not fit the build of
# torch or of Python.
$(LABEL)/.ready: setup.cfg
	@$(PYTHON) -c 'import sys; sys.version_info[:2] in ((3, 11), (3, 12)) or sys.exit( \
		"error: MONAI Label 0.8.5 needs Python 3.11 or 3.12: add PYTHON=python3.12 to this command")'
	$(PYTHON) -m venv $(LABEL)
	$(LABEL)/bin/pip install --quiet --no-compile "$(TORCH)"
	$(LABEL)/bin/pip install --quiet --no-compile --no-warn-conflicts --editable ".[label]"
	$(LABEL)/bin/pip install --quiet --no-compile --no-deps monailabel==0.8.5
	$(LABEL)/bin/python -c "import torchvision" 2>/dev/null || $(LABEL)/bin/pip install --quiet --no-compile --no-deps \
		--python-version 3.11 --upgrade torchvision==0.15.2 \
		--target "$$($(LABEL)/bin/python -c 'import site; print(site.getsitepackages()[0])')"
	touch $@

# These start many processes in environments that pip did not compile, so the first must be allowed to.
test-label test-install: export PYTHONDONTWRITEBYTECODE :=

test-label: $(LABEL)/.ready
	OMP_NUM_THREADS=1 $(LABEL)/bin/python -m pytest -q tests/integration/test_monai_label.py

test-install: $(READY)
	OMP_NUM_THREADS=1 TORCH="$(TORCH)" $(BIN)/python -m pytest -q tests/integration/test_install.py
