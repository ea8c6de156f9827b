# Every target sets up what it needs in .venv. `make demo PYTHON=python3.12` picks the interpreter.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-install lint docs benchmarks

demo: .venv/.installed
	rm -rf demo
	$(BIN)/dicd discover sample_data/data.csv --env-col site --out demo --format table
	$(BIN)/dicd evaluate demo --truth sample_data/truth.csv
	$(BIN)/dicd plot demo --out demo/graph.svg
	$(BIN)/dicd plot demo --truth sample_data/truth.csv --out demo/against-truth.svg

# The tests' tensors are too small to gain from threads, so each core gets a process.
test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Builds the wheel from the last commit, and runs it in an empty environment outside the checkout.
test-install:
	checkout="$$PWD" && cd "$$(mktemp -d)" && trap 'rm -rf "$$PWD"' EXIT && $(PYTHON) -m venv . \
	&& bin/pip install --quiet --constraint "$$checkout/constraints.txt" "git+file://$$checkout" \
	&& bin/dicd discover "$$checkout/sample_data/data.csv" --env-col site --out run > /dev/null \
	&& bin/dicd evaluate run --truth "$$checkout/sample_data/truth.csv" --max-shd 0 \
	&& bin/dicd plot run --out graph.png

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.installed
	$(BIN)/python -m scripts.reference > docs/reference.md
	$(BIN)/python -m scripts.greenhouse > sample_data/greenhouse.csv
	$(BIN)/python -m scripts.greenhouse --later > sample_data/greenhouse_later.csv
	$(BIN)/python -m scripts.cohort > sample_data/cohort.csv
	$(BIN)/python -m scripts.cohort --later > sample_data/cohort_later.csv
	$(BIN)/python -m scripts.cohort --truth > sample_data/cohort_truth.csv
	$(BIN)/python -m scripts.survey > sample_data/survey.csv
	run="$$(mktemp -d)" && trap 'rm -rf "$$run"' EXIT \
	&& $(BIN)/dicd discover sample_data/greenhouse.csv --env-col house --na -999 --out "$$run" > /dev/null \
	&& $(BIN)/dicd plot "$$run" --out docs/sample-graph.svg

# DATA is the folder of public data sets, and QUICK=1 runs a small subset: see docs/benchmarks.md.
benchmarks: .venv/.installed
	$(INSTALL) --editable '.[benchmarks]'
	$(INSTALL) --no-deps lingam pygam
	$(BIN)/python -m benchmarks $(if $(DATA),--data '$(DATA)') $(if $(QUICK),--quick)

# The tests load our graph files in pgmpy and DoWhy. DoWhy pins an old scipy, so it comes without
# its dependencies, and causal-learn and pgmpy bring those that it imports.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[dev]' causal-learn pgmpy
	$(INSTALL) --no-deps dowhy
	touch $@
