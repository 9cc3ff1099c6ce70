PYTHON ?= python3
VENV ?= .venv
RUNTIME ?= cpu
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
TRAIN_DEMO := $(BIN)/polaract-exporter train stpnet --set size=408x341 --set epochs=16

.PHONY: demo test image-test rig lint install install-dev pretrained demo-model

demo: install
	@$(BIN)/polaract serve --demo $(ARGS)

# Three workers fill two cores, since many tests wait for a camera. The tests start hundreds of
# programs, and each would compile all that it imports if Python could keep no bytecode.
test: install-dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	  $(BIN)/pytest --numprocesses 3 --no-loadscope-reorder $(ARGS)

# It needs root, mmdebstrap and buildah, but no container engine and no image registry.
image-test:
	docker/test-image

rig: install
	@$(BIN)/python -m tests.gige $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.$(RUNTIME)
install-dev: $(VENV)/.dev

# The tests run without a network, so the weights that some of them need are fetched first.
pretrained: install-dev
	$(BIN)/polaract-exporter fetch

# Two rounds, each on scenes of its own. It takes about 70 minutes of one core.
demo-model: build/scenes0/manifest.csv build/scenes2/manifest.csv
	$(TRAIN_DEMO) --data build/scenes0 --out build/first
	$(TRAIN_DEMO) --data build/scenes2 --out models/demo --from build/first \
	  --set learning_rate=0.002 \
	  --set "description=It knows only the simulated table scene, and no real camera's."
	$(BIN)/python -m benchmarks.events models/demo --fit

build/scenes%/manifest.csv: | install-dev
	rm -rf $(@D)
	$(BIN)/polaract-exporter simulate --out $(@D) --clips 100 --size 204x170 --seed $*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.$(RUNTIME): pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing polaract into $(VENV)"
	@rm -f $(VENV)/.cpu $(VENV)/.gpu
	@$(BIN)/python -m pip uninstall -qqy onnxruntime onnxruntime-gpu
	@$(INSTALL) --editable ".[$(RUNTIME)]"
	@touch $@

$(VENV)/.dev: $(VENV)/.$(RUNTIME)
	@echo "Installing torch and the test tools, which takes a few minutes"
	@$(INSTALL) "pip>=25.1"
	@$(INSTALL) --editable ".[$(RUNTIME),train]" --group dev
	@$(INSTALL) --no-deps trackers # It would put a second OpenCV over the headless one.
	@touch $@
