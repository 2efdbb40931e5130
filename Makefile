PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
ARCH ?= arm64
SOAK_S ?= 1800

export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup bundle test test-system test-arm64 test-power soak lint

demo: $(VENV)/runtime.installed
	mkdir -p build
	$(BIN)/duckboard demo --html build/demo.html

setup: $(VENV)/dev.installed

bundle: setup
	$(BIN)/python -m tools bundle --arch $(ARCH) --out dist

# These tests mostly wait on a 50 Hz loop, so more workers than cores pay.
test: setup
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/arm64 --ignore tests/system

test-system: setup
	$(BIN)/pytest -n 2 --dist loadfile tests/system --timeout 900

test-arm64: setup
	$(BIN)/pytest tests/arm64 --timeout 1800

test-power: setup
	DUCKBOARD_POWER_CUTS=20 DUCKBOARD_STATE_CUTS=6 $(BIN)/pytest --timeout 0 \
		tests/arm64/test_power.py tests/arm64/test_power_state.py

soak: setup
	DUCKBOARD_SOAK_S=$(SOAK_S) $(BIN)/pytest tests/system/test_soak.py --timeout 0 --capture no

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
