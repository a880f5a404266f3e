PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
# Without bytecode, importing PyTorch takes twice as long.
INSTALL := $(UV) pip install --compile-bytecode --python .venv
DETECTRON2 := runs/detectron2

.PHONY: demo test lint install packages cuda detectron2

demo: .venv/runtime-installed
	$(BIN)/hairstyle transfer --face examples/face.jpg --hair examples/hair.jpg -o demo.png

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/dev-installed

# Outside the checkout, so that pyenv does not require $(PYTHON) to match .python-version.
# pip and uv report progress on stderr; the redirections leave that stream to hairstyle.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install uv 2>&1

# uv finds the interpreter that .python-version names, or downloads it.
.venv/created: .python-version | $(UV)
	$(UV) venv --clear .venv 2>&1
	touch $@

.venv/runtime-installed: .venv/created pyproject.toml setup.py | $(UV)
	$(INSTALL) --editable . 2>&1
	touch $@

# See the face-alignment extra in pyproject.toml for --no-deps.
.venv/dev-installed: .venv/created pyproject.toml setup.py | $(UV)
	$(INSTALL) --upgrade --editable '.[dev]' 2>&1
	$(INSTALL) --upgrade --no-deps face-alignment 2>&1
	touch $@ .venv/runtime-installed

# Installs each of PACKAGES outside the checkout, on Python 3.15, and runs a transfer with no compiler.
PACKAGES ?= wheel sdist git
packages: install
	$(BIN)/python -m pipelines.packages $(PACKAGES)

# For a GPU machine with no network: it installs nothing, and runs on the PyTorch that $(PYTHON) has.
cuda:
	$(PYTHON) -m stylegan2_ops cuda
	$(PYTHON) -m pipelines.benchmarks.ops --device cuda --each
	$(PYTHON) -m pytest tests/stylegan2_ops/test_kernels.py -k cuda
	$(PYTHON) -m pipelines.benchmarks.transfer examples/face.jpg --hair examples/hair.jpg --device cuda

$(DETECTRON2)/env/installed:
	micromamba create --yes --prefix $(DETECTRON2)/env --channel conda-forge python=$(shell cat .python-version) pip 'detectron2=*=cpu*'
	$(DETECTRON2)/env/bin/pip install --editable . hypothesis pytest
	touch $@

# Trains a small Mask R-CNN on the COCO export of DATA with conda-forge's detectron2, and tests --segmenter with it.
DATA ?= ../shared/data
detectron2: $(DETECTRON2)/env/installed
	$(DETECTRON2)/env/bin/python -m pipelines.parser.coco $(DATA)/celebamask/train -o $(DETECTRON2)/coco.json
	$(DETECTRON2)/env/bin/python -m pipelines.parser.detectron $(DETECTRON2)/coco.json --output $(DETECTRON2)
	HAIRSTYLE_TEST_DETECTRON2=$(DETECTRON2) $(DETECTRON2)/env/bin/python -m pytest tests/parsing/test_segmenter.py
