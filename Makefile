PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Each test worker and study gets one core; BLAS threads on top of that only slow them.
export OMP_NUM_THREADS ?= 1
# The development install leaves bytecode to be written on import, as most of its modules are never used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full test-exhaustive test-lowest lint docs studies studies-quick bench

# Compiling is a third of the tests' time. Their less optimised kernels get a cache of their own.
CHECKS := test test-full test-exhaustive studies-quick
$(CHECKS): export NUMBA_OPT ?= 1
$(CHECKS): export NUMBA_CACHE_DIR ?= $(CURDIR)/build/kernels

demo: $(VENV)/run.stamp
	$(BIN)/kinlasso compare studies/bikeshare/bikeshare.csv --y log_rentals --task hour
	$(BIN)/kinlasso fit studies/bikeshare/bikeshare.csv --y log_rentals --task hour -o demo.kin

test: $(VENV)/dev.stamp
	$(BIN)/pytest -q -n auto --dist worksteal

test-full: $(VENV)/dev.stamp
	$(BIN)/pytest -q -n auto --dist worksteal -m 'full and not exhaustive'

test-exhaustive: $(VENV)/dev.stamp
	$(BIN)/pytest -q -n auto --dist worksteal -m exhaustive

# The README's examples, with each requirement at the lower bound that pyproject.toml declares.
test-lowest: .venv-lowest/stamp
	.venv-lowest/bin/pip install --quiet --no-compile --no-deps --force-reinstall .
	.venv-lowest/bin/python .ci/lowest.py run

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/dev.stamp
	$(BIN)/mkdocs build --quiet

# DATA is the folder of outside data that docs/results.md describes. A second run resumes the first.
studies: $(VENV)/run.stamp
	$(BIN)/python -m studies.papers --out docs/figures $(if $(DATA),--data "$(DATA)")

studies-quick: $(VENV)/run.stamp
	$(BIN)/python -m studies.papers --quick --out build/studies-quick $(if $(DATA),--data "$(DATA)")

# DATA is a folder of real data sets, and ONLY names some sections; see docs/speed.md.
bench: .venv-bench/stamp
	.venv-bench/bin/python -m studies.benchmark $(if $(DATA),--data "$(DATA)") $(ONLY)

.venv-bench/stamp: pyproject.toml studies/benchmark/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable . --requirement studies/benchmark/requirements.txt
	-.venv-bench/bin/pip install --quiet --no-deps adelie
	touch $@

# xlsxwriter writes the workbook that the check reads.
.venv-lowest/stamp: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python .ci/lowest.py pins >.venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --no-compile --requirement .venv-lowest/pins.txt xlsxwriter
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/run.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/dev.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/run.stamp
