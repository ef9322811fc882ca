# Every target sets up the virtual environment that it needs. `make help` lists the targets.

# Development uses the version in .python-version, because the tests need h5py, which has no build
# for the latest Python. The library itself runs on that version and later ones.
PYTHON_VERSION := $(shell cat .python-version)
find_python = $(shell python$(1) -c '' 2>/dev/null && echo python$(1) || echo python3)
PYTHON ?= $(call find_python,$(PYTHON_VERSION))
LATEST_PYTHON ?= $(call find_python,3.15)
PYTHON_ADVICE = Install it, for example with 'uv python install $(PYTHON_VERSION)', and run \
'make clean'. PYTHON=PATH selects an interpreter.

VENV ?= .venv
BIN = $(VENV)/bin
PIP_INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
NATIVE_SOURCES := $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' -o -name '*.h')
BUILD_MARKER = $(VENV)/.built
CHECKED_LIBRARY = $(abspath build/checked/lib)
# The tests that exercise native code directly.
NATIVE_TESTS = tests/mining tests/filters tests/classify tests/robustness \
	tests/io/test_events.py tests/io/test_formats.py tests/io/test_fuzz_findings.py tests/io/test_limits.py

export PATH := $(abspath $(BIN)):$(PATH)

.DEFAULT_GOAL = help
.PHONY: help setup demo test lint format fuzz test-checked dist test-wheel test-install
.PHONY: bench bench-quick baselines clean

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 22

setup: $(VENV)/.extras $(addprefix $(VENV)/.group-,test lint package bench) ## install everything that CI needs

demo: $(BUILD_MARKER) ## classify the bundled tumours by grade
	$(BIN)/spm demo $(ARGS)

test: $(VENV)/.extras $(VENV)/.group-test ## run the tests; SPM_DATA=DIR adds those on real data
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.extras $(VENV)/.group-lint ## check style, types, import direction and docs/api.md
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter-out %.h,$(NATIVE_SOURCES))
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python tools/api_reference.py --check

format: $(VENV)/.group-lint ## apply the linters' fixes, and regenerate docs/api.md
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/python tools/api_reference.py

fuzz: $(VENV)/.group-fuzz ## fuzz one reader, as in ARGS="expression --seconds 600"
	$(BIN)/python fuzz/run.py $(ARGS)

# Python is not built with the sanitizer, so its runtime is preloaded; so is the C++ runtime,
# without which the sanitizer aborts on the first exception that matplotlib or SciPy throws.
test-checked: $(VENV)/.extras $(VENV)/.group-test ## test native code with bounds checks and sanitizers (Linux, gcc)
	SPM_CHECKED=1 $(BIN)/python setup.py --quiet build --build-base build/checked --build-lib $(CHECKED_LIBRARY)
	SPM_CHECKED=1 PYTHONPATH=$(CHECKED_LIBRARY) PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
	$(BIN)/python -m pytest --capture=sys -p no:cacheprovider -m "not unsanitized" $(or $(ARGS),$(NATIVE_TESTS))

dist: $(VENV)/.group-package ## build the sdist, and from it the wheel
	rm -rf dist
	$(BIN)/python -m build --quiet --installer uv

test-wheel: dist ## install the wheel on the latest Python, and run the demo
	tools/check_package.sh $(LATEST_PYTHON) "$(CURDIR)"/dist/*.whl

test-install: test-wheel ## do the same with the sdist and a git URL of the last commit
	tools/check_package.sh $(LATEST_PYTHON) "$(CURDIR)"/dist/*.tar.gz
	tools/check_package.sh $(LATEST_PYTHON) "git+file://$(CURDIR)"

bench: $(VENV)/.group-bench ## rewrite benchmarks/results; SPM_DATA=DIR for real data, ARGS=NAME for one
	$(BIN)/python -m benchmarks $(ARGS)

bench-quick: $(VENV)/.group-bench ## run every benchmark on small inputs
	$(BIN)/python -m benchmarks --quick $(ARGS)

# pycspade ships C++ generated for an older Python; without build isolation our Cython regenerates it.
baselines: $(VENV)/.group-baselines ## install the miners that the benchmarks compare with; SPMF needs Java
	$(PIP_INSTALL) --no-build-isolation pycspade==0.6.6

clean: ## remove the environment and all build products
	rm -rf $(VENV) build dist src/*.egg-info
	find src -name '*.so' -delete

$(VENV)/.tools:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
	{ echo "spm needs Python $(PYTHON_VERSION) or later. $(PYTHON_ADVICE)"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --upgrade 'pip>=26.2'
	$(PIP_INSTALL) --group build
	touch $@

# A change to native sources alone recompiles only the affected modules.
$(BUILD_MARKER): $(VENV)/.tools pyproject.toml setup.py $(NATIVE_SOURCES)
	$(if $(filter-out $(NATIVE_SOURCES),$?),$(PIP_INSTALL) --no-build-isolation --editable .,$(BIN)/python setup.py --quiet build_ext --inplace)
	touch $@

$(VENV)/.extras: $(BUILD_MARKER)
	@$(PIP_INSTALL) --no-build-isolation --only-binary h5py --only-deps ".[dask,h5ad]" || \
	{ echo "The h5ad extra needs Python $(PYTHON_VERSION). $(PYTHON_ADVICE)"; exit 1; }
	touch $@

$(VENV)/.group-%: $(BUILD_MARKER)
	$(PIP_INSTALL) --group $*
	touch $@
