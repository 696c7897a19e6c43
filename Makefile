PYTHON ?= python3
VENV ?= .venv
# Empty, to install the newest versions in a new VENV.
CONSTRAINTS ?= constraints.txt
# A value of uv's --torch-backend, such as cpu, to install that build of PyTorch with uv. Empty, to use pip.
TORCH_BACKEND ?=

BIN := $(VENV)/bin
READY := $(VENV)/.installed
CONSTRAINT_OPTIONS := $(addprefix --constraint ,$(CONSTRAINTS))

.PHONY: book check-links lint pytest require-cuda setup test test-cuda
.DEFAULT_GOAL := book

setup: $(READY)

$(READY): pyproject.toml $(CONSTRAINTS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
ifeq ($(TORCH_BACKEND),)
	$(BIN)/python -m pip install --quiet $(CONSTRAINT_OPTIONS) --editable '.[book,test]'
else
	$(BIN)/python -m pip install --quiet $(CONSTRAINT_OPTIONS) uv
	$(BIN)/uv pip install --quiet --no-cache --python $(BIN)/python --torch-backend $(TORCH_BACKEND) \
		$(CONSTRAINT_OPTIONS) --editable '.[book,test]'
endif
	touch $@

book: $(READY)
	$(BIN)/python -m bertprobe.publish.stored
	$(BIN)/jupyter-book build . --all --warningiserror --keep-going

test: lint pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

# Without a GPU, the CUDA tests would skip and the chapters would run on the CPU.
require-cuda: $(READY)
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'PyTorch finds no CUDA device'"

test-cuda: require-cuda
	$(BIN)/pytest $$(find tests -name 'test_cuda*.py')

check-links: $(READY)
	$(BIN)/python .ci/check_links.py
