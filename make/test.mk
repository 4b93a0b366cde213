# `make test` runs every target in TESTS, and `make lint` every one in LINTS. Any file here may add to them.

TESTS += test-rust test-c test-python
LINTS += lint-rust lint-python lint-shell

PYTEST = $(PYTHON) -m pytest -q
SIDE_BY_SIDE = $(MAKE) -j$(JOBS) --keep-going --output-sync=target
C_TESTS := $(notdir $(basename $(wildcard tests/c/*.c tests/c/*.cpp)))
C_TEST_INPUTS := $(LIB) $(HEADERS) $(wildcard tests/c/*.h tests/c/*.hpp)
DEVICES ?= host opencl
# How much of the op harness runs on OpenCL, where kernel builds are the cost; see docs/ops.md.
POCL_EFFORT ?= quick

.PHONY: test lint test-setup test-rust test-c test-python lint-rust lint-python lint-shell

test-setup: rust packages-test python-test $(RESNET) $(LABELS)

test: test-setup ## install what the tests need, and run them all
	@$(SIDE_BY_SIDE) $(TESTS)
	@echo "All tests passed."

lint: rust packages-lint python-test ## check formatting, and run the linters
	@$(SIDE_BY_SIDE) $(LINTS)

test-rust:
	$(CARGO) test --workspace --exclude libtensor-ffi --features libtensor/serde

# Each program in tests/c runs once for each device, which is its argument.
test-c: $(C_TESTS:%=test-c-%)

test-c-%: $(BUILD)/tests/% FORCE
	@for device in $(DEVICES); do echo "$< $$device"; $< $$device || exit; done

$(BUILD)/tests/%: tests/c/%.c $(C_TEST_INPUTS)
	@mkdir -p $(@D)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

$(BUILD)/tests/%: tests/c/%.cpp $(C_TEST_INPUTS)
	@mkdir -p $(@D)
	$(COMPILE_CXX) $< -o $@ $(LINK_LIB)

test-python: all python-test $(RESNET) $(LABELS)
	$(PYTEST) -n $(JOBS) --dist worksteal --effort $(POCL_EFFORT) tests/python

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --features libtensor/serde -- -D warnings

lint-python:
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

lint-shell:
	shellcheck --external-sources --source-path=SCRIPTDIR scripts/*.sh .ci/run
