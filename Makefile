PYTHON ?= $(firstword $(shell command -v python3.15) python3)
BIN := .venv/bin
PYTEST := scripts/with-hosts pytest -p no:cacheprovider --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow test-vm test-releases lint bench docs picture

demo: .venv/.product
	scripts/demo $(BIN)/gpurig .demo

test: .venv/.dev
	$(PYTEST) -m 'not slow'

test-slow: .venv/.dev
	$(PYTEST) -m slow

test-vm: .venv/.dev
	GPURIG_TEST_VM=yes $(PYTEST) --numprocesses 0 tests/vm

test-releases: .venv/.dev
	for release in 11 13; do GPURIG_TEST_DEBIAN=$$release $(PYTEST) -m 'not slow or own_driver' tests/hosts || exit; done

bench: .venv/.dev
	$(BIN)/pip install --quiet --editable '.[dev,bench]'
	scripts/with-hosts bench $(CASES)

docs: .venv/.dev
	$(BIN)/python -m docs.make_reference

picture: .venv/.dev
	scripts/with-hosts docs.make_picture

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/shellcheck $$(find src -name "*.sh") scripts/* bench/*.sh .ci/run

.venv/.product: pyproject.toml
	scripts/make-venv $(PYTHON)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
