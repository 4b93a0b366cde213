# Fuzzing under AddressSanitizer, which stable Rust offers with RUSTC_BOOTSTRAP. fuzz/README.md says more.

FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 1
FUZZ_OPTIONS = -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=25 -len_control=0 -verbosity=0 -print_funcs=0
FUZZ_RUSTFLAGS := --cfg fuzzing -Zsanitizer=address -Cpasses=sancov-module \
  $(addprefix -Cllvm-args=-sanitizer-coverage-,level=3 inline-8bit-counters pc-table)
FUZZ := $(BUILD)/fuzz
FUZZED_LIB := $(CARGO_TARGET_DIR)/$(RUST_HOST)/debug/libtensor.a

TESTS += fuzz-api
LINTS += lint-fuzz
.PHONY: fuzz-api fuzz-readers lint-fuzz

fuzz-api: $(FUZZ)/api ## fuzz the C API with sequences of calls, for FUZZ_SECONDS
	ASAN_OPTIONS=detect_leaks=0 $< $(FUZZ_OPTIONS) -entropic=0 -use_cmp=0 -max_len=1500 -artifact_prefix=$(FUZZ)/

fuzz-readers: | rust ## fuzz each file reader for FUZZ_SECONDS (after `cargo install cargo-fuzz`)
	for target in safetensors npy; do \
	  RUSTC_BOOTSTRAP=1 $(CARGO) fuzz run $$target -- $(FUZZ_OPTIONS) -max_len=512 -dict=fuzz/headers.dict || exit; \
	done

# The dev profile checks overflows and debug assertions. Naming the target leaves build scripts uninstrumented.
$(FUZZED_LIB): FORCE | rust
	RUSTC_BOOTSTRAP=1 RUSTFLAGS='$(FUZZ_RUSTFLAGS)' $(CARGO) build $(HOSTED) --target $(RUST_HOST)

$(FUZZ)/calls.h: fuzz/api/generate.py include/tensor.h | python-test
	@mkdir -p $(@D)
	$(PYTHON) $< > $@

$(FUZZ)/driver.o: fuzz/api/driver.c $(wildcard fuzz/api/*.h) $(FUZZ)/calls.h tests/driver/strict/strict.h | packages-fuzz
	clang -O1 -g $(WARNINGS) -Wno-gnu-auto-type -fsanitize=address -Iinclude -I$(FUZZ) $(DLPACK_INCLUDE) \
	  -DSTRICT_LIBRARY='"$(STRICT)"' -c $< -o $@

# Rust's sanitizer runtime is the newer of the two, so it serves the C code too.
$(FUZZ)/api: $(FUZZ)/driver.o $(FUZZED_LIB) $(STRICT)
	$(CXX) -o $@ $^ $$(clang -print-resource-dir)/lib/linux/libclang_rt.fuzzer-$$(uname -m).a -Wl,--whole-archive \
	  $$(rustc --print target-libdir)/librustc-*_rt.asan.a -Wl,--no-whole-archive $(SYSTEM_LIBS)

lint-fuzz:
	rustfmt --edition 2024 --check fuzz/fuzz_targets/*.rs
