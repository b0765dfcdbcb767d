PYTHON ?= python$(shell cat .python-version)
# The latest that PySpark 3.5 supports.
SPARK_3_PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
HAS_JAVA := $(BIN)/python -c "import sys; from recsys_spark.engine.jvm import has_java; sys.exit(not has_java())"
COMPAT_VERSIONS ?= 3.5.10 4.3.0

# These start their own local Spark, whatever the backend.
CRASH_TESTS := tests/nightly/test_crashes.py
# What local Spark does in its own way.
LOCAL_TESTS := tests/engine/test_backend.py tests/read/test_plain_files.py tests/models/test_worked_example.py $(CRASH_TESTS)
# Where Spark's versions differ most: types, times, Arrow and the library's own frames.
VERSION_TESTS := tests/engine tests/nightly tests/test_library.py tests/test_ml.py tests/read/test_formats.py \
	tests/read/test_repeats_and_times.py tests/models/test_new_ids_and_intervals.py tests/models/test_saved.py
STORAGE := RECSYS_STORAGE_DIR=$(CURDIR)/.storage
SKIPPED := printf '\n%s\n\n' '******** NO JAVA: EVERY SPARK TEST WAS SKIPPED. Install Java 17 or later. ********' >&2; \
	test -z "$$CI"

.PHONY: run install test test-quick test-sail test-spark test-local test-storage test-compat lint dist bench clean

run: $(VENV)/.installed
	@$(BIN)/recsys-spark evaluate $(if $(RATINGS),"$(RATINGS)",examples/ratings.csv --test examples/test.csv) $(ARGS)

install: $(VENV)/.installed $(VENV)/.warmed

$(VENV)/.warmed: $(VENV)/.installed
	@if $(HAS_JAVA); then $(BIN)/recsys-spark warm-up && touch $@; fi

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -V | grep -qF " $$(cat .python-version)." || \
		{ echo "Python $$(cat .python-version) is needed: install it, or name it with make PYTHON=..." >&2; exit 1; }
	@echo "Installing into $(VENV). PySpark is large, so this takes a minute or two." >&2
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --editable ".[sail,report,excel]" >&2
	@touch $@

$(VENV)/.developing: $(VENV)/.installed
	@$(INSTALL) --editable ".[test,lint]"
	@touch $@

test: test-spark test-sail test-local

test-quick: $(VENV)/.developing
	$(BIN)/pytest -q --engine sail -m "not slow" $(ARGS)

test-sail: $(VENV)/.developing
	$(BIN)/pytest -q --engine sail $(ARGS)

test-spark: $(VENV)/.developing
	@if $(HAS_JAVA); then $(BIN)/pytest -q --engine spark --backend cluster --ignore $(CRASH_TESTS) $(ARGS); else $(SKIPPED); fi

test-local: $(VENV)/.developing
	@if $(HAS_JAVA); then $(BIN)/pytest -q --engine spark $(LOCAL_TESTS) $(ARGS); else $(SKIPPED); fi

.storage/installed: tests/storage/install.sh | $(VENV)/.developing
	$< .storage $(BIN)/python

test-storage: .storage/installed .venv-3.5.10/.installed
	$(STORAGE) $(BIN)/pytest -q --engine sail -m storage $(ARGS)
	$(STORAGE) $(BIN)/pytest -q --engine spark -m storage $(ARGS)
	$(STORAGE) .venv-3.5.10/bin/pytest -q --engine spark -m storage -k iceberg_on_spark

test-compat: $(COMPAT_VERSIONS:%=test-compat-%)

# The oldest PySpark goes with the oldest Python, NumPy, pandas and Arrow that we declare.
.PRECIOUS: .venv-%/.installed
.venv-%/.installed: pyproject.toml
	$(if $(filter 3.%,$*),$(SPARK_3_PYTHON),$(PYTHON)) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[report,excel,test]" "pyspark[connect]==$*" \
		$(if $(filter 3.%,$*),"numpy==1.26.*" "pandas==2.2.*" "pyarrow==15.*" "scipy==1.11.*" "click==8.2.*")
	touch $@

test-compat-%: .venv-%/.installed
	.venv-$*/bin/pytest -q --engine spark -m "not slow" $(if $(CI),$(VERSION_TESTS)) $(ARGS)
	.venv-$*/bin/pytest -q --engine spark --backend cluster tests/ranking/test_lists.py tests/engine/test_backend.py \
		-k "brute_force and factors or upload"

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dist: $(VENV)/.installed
	$(BIN)/python scripts/bundle.py dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	@touch $@

bench: $(VENV)/.installed .venv-peers/.installed
	$(BIN)/python -m benchmarks $(SUITES)

clean:
	rm -rf .storage .venv .venv-* build dist *.egg-info benchmarks/data
