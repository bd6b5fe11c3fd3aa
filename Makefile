PYTHON_VERSION := $(shell cat .python-version)
# Resolved before the environment is put on PATH, where `python3` may be that of an outdated environment.
PYTHON ?= $(if $(shell command -v python$(PYTHON_VERSION)),python$(PYTHON_VERSION),python3)
BASE_PYTHON := $(or $(shell command -v "$(PYTHON)"),$(PYTHON))
VENV ?= .venv
# DVC runs each stage with the `python` that it finds on PATH.
export PATH := $(if $(filter /%,$(VENV)),,$(CURDIR)/)$(VENV)/bin:$(PATH)
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed-$(PYTHON_VERSION)
CHECK_VERSION := import sys; sys.exit(sys.version_info < tuple(map(int, "$(PYTHON_VERSION)".split("."))))

.PHONY: run test test-slow bench install

run: install
	@# A source archive has no .git. The setting stays local, because it would break `dvc exp run` in a clone.
	@if [ ! -e .git ]; then $(BIN)/dvc config --local core.no_scm true; \
	elif grep -qs no_scm .dvc/config.local; then $(BIN)/dvc config --local --unset core.no_scm; fi
	$(if $(RECIPE),$(BIN)/dragoman use $(RECIPE))
	@$(BIN)/python -m dragoman.project.make_steps before
	$(BIN)/dvc repro
	@$(BIN)/python -m dragoman.project.make_steps after

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

bench: install
	$(BIN)/python -m benchmarks.time_to_quality
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.plain_ctranslate2
	$(BIN)/python -m benchmarks.quality
	$(BIN)/python -m benchmarks.defaults
	$(BIN)/python -m benchmarks.low_resource
	$(BIN)/python -m benchmarks.corners
	$(BIN)/python -m benchmarks.filters
	$(BIN)/python -m benchmarks.cleaning
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.training_scale
	$(BIN)/python -m benchmarks.architectures
	$(BIN)/python -m benchmarks.translating
	$(BIN)/python -m benchmarks.pretrained
	$(BIN)/python -m benchmarks.loop
	$(BIN)/python -m benchmarks.faults

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@python="$(BIN)/python"; \
	if ! { test -x $(BIN)/pip && "$$python" -c '$(CHECK_VERSION)'; } 2>/dev/null; then python="$(BASE_PYTHON)"; fi; \
	"$$python" -c '$(CHECK_VERSION)' \
		|| { echo "Python $(PYTHON_VERSION) or later is needed. Install it, or name it: make PYTHON=/path/to/python" >&2; exit 1; }; \
	headers="$$("$$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')"; \
	$(BIN)/python -c '$(CHECK_VERSION)' 2>/dev/null && $(BIN)/python -c 'import pycld2' 2>/dev/null \
		|| echo '#include <Python.h>' | $(CXX) -x c++ -fsyntax-only -I"$$headers" - \
		|| { echo "pycld2 is built from source, which needs a C++ compiler ($(CXX)) and Python's headers." \
			"Install g++ and python$(PYTHON_VERSION)-dev, or on macOS run: xcode-select --install" >&2; exit 1; }; \
	if [ "$$python" != "$(BIN)/python" ]; then \
		echo "Creating $(VENV) with $$python"; \
		"$$python" -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV); \
	fi
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev,pretrained]'
	@# Turns MLflow's telemetry off for the whole environment, a plain `mlflow ui` included.
	echo 'import os; os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true"); os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")' \
		> "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/no_telemetry.pth"
	touch $@
