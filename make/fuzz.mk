# Fuzzing under AddressSanitizer, which stable Rust offers with RUSTC_BOOTSTRAP. fuzz/README.md says more.

FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 1
FUZZ_COPIES ?= 4
FUZZ_OPTIONS = -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=25 -len_control=0 -verbosity=0 -print_funcs=0
FUZZ_RUSTFLAGS := --cfg fuzzing -Zsanitizer=address -Cpasses=sancov-module \
  $(addprefix -Cllvm-args=-sanitizer-coverage-,level=3 inline-8bit-counters pc-table)
FUZZ := $(BUILD)/fuzz
# Their environment would make Cargo rebuild whatever shares their folder.
FUZZED_DIR := $(CARGO_TARGET_DIR)/fuzzed
FUZZED_LIB := $(FUZZED_DIR)/$(RUST_HOST)/debug/libtensor.a
FIRMWARE_CAPACITIES_DIR := $(CARGO_TARGET_DIR)/firmware-capacities
FUZZED_FIRMWARE_LIB := $(FIRMWARE_CAPACITIES_DIR)/$(RUST_HOST)/debug/libtensor.a

MORE_TESTS += fuzz-api fuzz-api-firmware-capacities test-model-corpus
LINTS += lint-fuzz
.PHONY: fuzz-api fuzz-api-firmware-capacities fuzz-models test-model-corpus fuzz-readers lint-fuzz

fuzz-api: $(FUZZ)/api ## fuzz the C API with sequences of calls, for FUZZ_SECONDS
fuzz-api-firmware-capacities: $(FUZZ)/api-firmware-capacities ## the same, briefly, with the capacities of firmware
fuzz-api-firmware-capacities: FUZZ_SECONDS = 20
fuzz-api fuzz-api-firmware-capacities:
	ASAN_OPTIONS=detect_leaks=0 $< $(FUZZ_OPTIONS) -entropic=0 -use_cmp=0 -max_len=1500 -artifact_prefix=$(FUZZ)/

fuzz-models: test-model-corpus ## fuzz both importers, for FUZZ_SECONDS after their corpus
	$(FUZZ)/models $(FUZZ_OPTIONS) -entropic=0 -detect_leaks=0 -artifact_prefix=$(FUZZ)/ $(FUZZ)/model-corpus

# Runs each file of the corpus once. Naming the files spares libFuzzer's slow bookkeeping, and -detect_leaks=0 leaves
# the search for leaks to the exit.
test-model-corpus: $(FUZZ)/models python-test
	$(PYTHON) fuzz/models/corpus.py $(FUZZ)/model-corpus --seed $(FUZZ_SEED) --copies $(FUZZ_COPIES)
	cd $(FUZZ)/model-corpus && ../models -timeout=120 -detect_leaks=0 * 2> ../model-corpus.log \
	  || { grep -v '^Executed' ../model-corpus.log | tail -n 150; exit 1; }

fuzz-readers: | rust ## fuzz each file reader for FUZZ_SECONDS (after `cargo install cargo-fuzz`)
	for target in safetensors npy; do \
	  RUSTC_BOOTSTRAP=1 $(CARGO) fuzz run $$target -- $(FUZZ_OPTIONS) -max_len=512 -dict=fuzz/headers.dict || exit; \
	done

# The dev profile checks overflows and debug assertions. Naming the target leaves build scripts uninstrumented.
BUILD_FOR_FUZZING = RUSTC_BOOTSTRAP=1 RUSTFLAGS='$(FUZZ_RUSTFLAGS)' $(CARGO) build $(HOSTED) --target $(RUST_HOST)

$(FUZZED_LIB): FORCE | rust
	$(BUILD_FOR_FUZZING) --target-dir $(FUZZED_DIR)

# The archive has a folder of its own, and shares the builds of the dependencies.
$(FUZZED_FIRMWARE_LIB): export CARGO_BUILD_BUILD_DIR = $(abspath $(FUZZED_DIR))
$(FUZZED_FIRMWARE_LIB): FORCE | rust
	$(BUILD_FOR_FUZZING) --features libtensor-core/firmware-capacities --target-dir $(FIRMWARE_CAPACITIES_DIR)

$(FUZZ)/calls.h: fuzz/api/generate.py include/tensor.h | python-test
	@mkdir -p $(@D)
	$(PYTHON) $< > $@

$(FUZZ)/driver.o: fuzz/api/driver.c $(wildcard fuzz/api/*.h) $(FUZZ)/calls.h tests/driver/strict/strict.h | packages-fuzz
	clang -O1 -g $(WARNINGS) -Wno-gnu-auto-type -fsanitize=address -Iinclude -I$(FUZZ) $(DLPACK_INCLUDE) \
	  -DSTRICT_LIBRARY='"$(STRICT)"' -c $< -o $@

$(FUZZ)/models.o: fuzz/models/driver.c include/tensor.h | packages-fuzz
	@mkdir -p $(@D)
	clang -O1 -g $(WARNINGS) -fsanitize=address -Iinclude -c $< -o $@

$(FUZZ)/api: $(FUZZ)/driver.o $(STRICT) $(FUZZED_LIB)
$(FUZZ)/api-firmware-capacities: $(FUZZ)/driver.o $(STRICT) $(FUZZED_FIRMWARE_LIB)
$(FUZZ)/models: $(FUZZ)/models.o $(FUZZED_LIB)

# Rust's sanitizer runtime is the newer of the two, so it serves the C code too.
$(FUZZ)/api $(FUZZ)/api-firmware-capacities $(FUZZ)/models:
	$(CXX) -o $@ $^ $$(clang -print-resource-dir)/lib/linux/libclang_rt.fuzzer-$$(uname -m).a -Wl,--whole-archive \
	  $$(rustc --print target-libdir)/librustc-*_rt.asan.a -Wl,--no-whole-archive $(SYSTEM_LIBS)

lint-fuzz:
	rustfmt --edition 2024 --check fuzz/fuzz_targets/*.rs
