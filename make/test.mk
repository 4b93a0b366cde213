# The tiers of tests. Any file here may add its targets to these lists:
#   TESTS       `make test`: the host and PoCL
#   MORE_TESTS  what `make test-all` adds: other drivers, cross targets, packaging, fuzzing and the language model
#   LINTS       `make lint`
#
# Make goes round its goals, and starts those whose prerequisites are done. So a job behind a chain of rules, even of rules
# with nothing to do, starts after all the others. What the longest jobs need is therefore made while setting up, and then
# taken as done.

TESTS += test-rust
MORE_TESTS += test-rust-firmware-capacities

# For tests of many small launches: PoCL then compiles each kernel once, not once for each work-group size.
ONE_BUILD_A_KERNEL := POCL_WORK_GROUP_SPECIALIZATION=0
PYTEST = $(PYTHON) -m pytest -q
# Two jobs more than there are cores, since Cargo's builds wait for each other.
SIDE_BY_SIDE = $(MAKE) -j$$(($(JOBS) + 2)) --no-print-directory --keep-going --output-sync=target
LONGEST := test-packaging test-python test-aarch64-rust test-chat test-harnesses test-rust-firmware-capacities test-rust
# Runs the jobs $1, after a set-up that made $2.
run_jobs = $(SIDE_BY_SIDE) $(addprefix --old-file=,$2) $(foreach job,$(LONGEST),$(filter $(job),$1)) $(filter-out $(LONGEST),$1)
RUST_CRATES := --workspace --features libtensor/serde,libtensor/opencl3
WHOLE_RUNS := test test-all lint check

.PHONY: $(WHOLE_RUNS) test-setup test-all-setup rust-tests test-rust test-rust-firmware-capacities

# A whole run builds each thing once, and fills the cores with other jobs. So it does without what only
# makes one build or a second run end sooner. PoCL compiles a kernel twice if it is asked for the binary.
$(WHOLE_RUNS): export CARGO_INCREMENTAL = 0
$(WHOLE_RUNS): export CARGO_PROFILE_DEV_CODEGEN_UNITS = 1
$(WHOLE_RUNS): export CARGO_TERM_QUIET = true
$(WHOLE_RUNS): export OPENBLAS_NUM_THREADS = 1
$(WHOLE_RUNS): export TENSOR_CACHE_DIR =

test: test-setup ## install what they need, and run the tests of the host and of OpenCL on PoCL
	@$(call run_jobs,$(TESTS),$(FOR_TESTS))
	@echo "All tests passed. \`make test-all\` adds other drivers, cross targets, packaging and more."

test-all: test-all-setup ## those, and other drivers, cross targets, packaging, fuzzing and the language model
	@$(call run_jobs,$(TESTS) $(MORE_TESTS),$(FOR_ALL_TESTS))
	@echo "All tests passed."

lint: rust packages-lint python-lint python-test ## check formatting, and run the linters
	@$(SIDE_BY_SIDE) $(LINTS)

check: test-all-setup python-lint ## test-all and lint, side by side
	@$(call run_jobs,$(TESTS) $(MORE_TESTS) $(LINTS),$(FOR_ALL_TESTS))
	@echo "All tests and linters passed."

# Installing mostly waits, so the first builds go on beside it.
# `make -n` runs a recipe that names $(MAKE) itself, and this Makefile does not pass its flags on.
SET_UP = $(MAKE) -j3 $1
# Make would not notice a change in these, so they are not files that a test is linked from.
FOR_TESTS = rust $(CARGO_TARGET_DIR)/$(PROFILE_DIR)/libtensor.a $(BUILD)/.profile all rust-tests python-test \
  packages-download
FOR_ALL_TESTS = $(FOR_TESTS) packages-cross packaging-inputs

test-setup: rust
	@$(call SET_UP,packages-test $(FOR_TESTS) $(RESNET) $(LABELS))

test-all-setup: rust
	@$(call SET_UP,packages-test-all $(FOR_ALL_TESTS) $(LABELS) $(SMOLLM))

rust-tests: | rust
	$(CARGO) test $(RUST_CRATES) --no-run

# The C examples link the archive that the other tests use, so that Cargo does not build another.
test-rust: $(LIB) | rust packages-examples
	LIBTENSOR_ARCHIVE=$(abspath $(LIB)) $(CARGO) test $(RUST_CRATES)

test-rust-firmware-capacities: | rust
	$(CARGO) test -p libtensor-core --features firmware-capacities
