# `make test` runs every target in TESTS, and `make lint` every one in LINTS. Any file here may add to them.

TESTS += test-rust

# For tests of many small launches: PoCL then compiles each kernel once, not once for each work-group size.
ONE_BUILD_A_KERNEL := POCL_WORK_GROUP_SPECIALIZATION=0
PYTEST = $(PYTHON) -m pytest -q
# One job more than there are cores, since Cargo's builds wait for each other.
SIDE_BY_SIDE = $(MAKE) -j$$(($(JOBS) + 1)) --no-print-directory --keep-going --output-sync=target
RUST_CRATES := --workspace --features libtensor/serde

.PHONY: test lint check test-setup rust-tests test-rust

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
