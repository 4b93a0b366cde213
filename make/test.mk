# `make test` runs every target in TESTS, and `make lint` every one in LINTS. Any file here may add to them.

TESTS += test-rust test-c test-python
LINTS += lint-rust lint-python lint-shell

# For tests of many small launches: PoCL then compiles each kernel once, not once for each work-group size.
ONE_BUILD_A_KERNEL := POCL_WORK_GROUP_SPECIALIZATION=0
PYTEST = $(PYTHON) -m pytest -q
# One job more than there are cores, since Cargo's builds wait for each other.
SIDE_BY_SIDE = $(MAKE) -j$$(($(JOBS) + 1)) --no-print-directory --keep-going --output-sync=target
C_TESTS := $(notdir $(basename $(wildcard tests/c/*.c tests/c/*.cpp)))
C_TEST_INPUTS := $(LIB) $(HEADERS) $(wildcard tests/c/*.h tests/c/*.hpp)
DEVICES ?= host opencl
# How much of the op harness runs on OpenCL, where kernel builds are the cost; see docs/ops.md.
POCL_EFFORT ?= quick

RUST_CRATES := --workspace --features libtensor/serde

.PHONY: test lint check test-setup rust-tests test-rust test-c test-python lint-rust lint-python lint-shell

# A whole run builds each thing once, and fills the cores with other jobs. So it does without what only
# makes one build or a second run end sooner. PoCL compiles a kernel twice if it is asked for the binary.
test lint check: export CARGO_INCREMENTAL = 0
test lint check: export CARGO_PROFILE_DEV_CODEGEN_UNITS = 1
test lint check: export CARGO_TERM_QUIET = true
test lint check: export OPENBLAS_NUM_THREADS = 1
test lint check: export TENSOR_CACHE_DIR =

test: test-setup ## install what the tests need, and run them all
	@$(SIDE_BY_SIDE) $(TESTS)
	@echo "All tests passed."

lint: rust packages-lint python-test ## check formatting, and run the linters
	@$(SIDE_BY_SIDE) $(LINTS)

check: test-setup ## both of the above, side by side
	@$(SIDE_BY_SIDE) $(TESTS) $(LINTS)
	@echo "All tests and linters passed."

# Installing mostly waits, so the first builds go on beside it.
test-setup: rust
	@$(MAKE) -j3 packages-test $(LIB) rust-tests python-test $(RESNET) $(LABELS) $(SMOLLM)

rust-tests: | rust
	$(CARGO) test $(RUST_CRATES) --exclude libtensor-ffi --no-run

test-rust: | rust
	$(CARGO) test $(RUST_CRATES) --exclude libtensor-ffi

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
	$(ONE_BUILD_A_KERNEL) $(PYTEST) -n $(JOBS) --dist worksteal --effort $(POCL_EFFORT) tests/python

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(RUST_CRATES) --all-targets -- -D warnings

lint-python:
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

lint-shell:
	shellcheck --external-sources --source-path=SCRIPTDIR scripts/*.sh .ci/run
