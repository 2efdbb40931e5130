PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
ARCH ?= arm64
SOAK := tests/system/test_soak.py
# A file's tests share its slow fixtures, so each file stays with one worker.
BY_FILE := -n 2 --dist loadfile --durations 20

export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup bundle test test-system test-arm64 test-release test-fit lint

demo: $(VENV)/runtime.installed
	mkdir -p build
	$(BIN)/duckboard demo --html build/demo.html

setup: $(VENV)/dev.installed

bundle: setup
	$(BIN)/python -m tools bundle --arch $(ARCH) --out dist

# Many of these tests wait on a 50 Hz loop, so more workers than cores pay.
test: setup
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/arm64 --ignore tests/system -m "not slow"

test-system: setup
	$(BIN)/pytest $(BY_FILE) --ignore tests/arm64 -m "slow and not release" --timeout 1200

test-arm64: setup
	$(BIN)/pytest $(BY_FILE) tests/arm64 -m "not release" --timeout 1800

# The soak runs in real time, so the other tests get only the CPU time that it leaves.
test-release: setup
	$(BIN)/pytest $(SOAK) & soak=$$!; \
	nice -n 19 $(BIN)/pytest $(BY_FILE) -m "release and not accuracy" --ignore $(SOAK) --timeout 3600; others=$$?; \
	wait $$soak && exit $$others

test-fit: setup
	$(BIN)/pytest tests/system -m accuracy

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "expected Python 3.11 or newer, found " + sys.version.split()[0] + ": try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --require-hashes -r $<
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Pins one list again, as in `make pin-dev`. The output names no index, so any mirror serves it.
pin-%:
	$(BIN)/uv pip compile --quiet --universal --generate-hashes --no-header --no-annotate \
		--python-version $(or $(PIN_PYTHON),3.11) requirements/$*.in -o requirements/$*.txt
