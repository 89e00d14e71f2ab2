# Every target sets up what it needs in .venv. On Linux, see "Install" in the README for the CPU build of torch.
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

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After bundle/models/model.pt has changed.
metadata: $(READY)
	$(BIN)/python -m monai_cylindrical.packing bundle

# MONAI Label needs older libraries, so it has an environment of its own. It imports torchvision but runs none of its
# compiled operators. Where those do not fit the build of torch, 0.15.2 still imports.
$(LABEL)/.ready: setup.cfg
	$(PYTHON) -m venv $(LABEL)
	$(LABEL)/bin/pip install --quiet --no-compile "$(TORCH)" torchvision
	$(LABEL)/bin/pip install --quiet --no-compile --no-warn-conflicts --editable ".[label]" hypothesis pytest
	$(LABEL)/bin/pip install --quiet --no-compile --no-deps monailabel==0.8.5
	$(LABEL)/bin/python -c "import torchvision" 2>/dev/null || \
		$(LABEL)/bin/pip install --quiet --no-compile --no-deps torchvision==0.15.2
	touch $@

label: $(LABEL)/.ready
	$(LABEL)/bin/monai-cylindrical serve "$(or $(SCANS),$(error pass SCANS=FOLDER))" $(OPTIONS)

# These start many processes in environments that pip did not compile, so the first must be allowed to.
test-label test-install: export PYTHONDONTWRITEBYTECODE :=

test-label: $(LABEL)/.ready
	OMP_NUM_THREADS=1 $(LABEL)/bin/python -m pytest -q tests/integration/test_monai_label.py

test-install: $(READY)
	OMP_NUM_THREADS=1 TORCH="$(TORCH)" $(BIN)/python -m pytest -q tests/integration/test_install.py
