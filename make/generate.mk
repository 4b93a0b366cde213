# What follows from the ops' declarations, and tensor.h. It is committed, so that users need no generator.

GENERATOR = --manifest-path generator/Cargo.toml --target-dir $(CARGO_TARGET_DIR)/generator

.PHONY: generate header test-header lint-generator
TESTS += test-header
LINTS += lint-generator

header: generate
generate: | rust ## write tensor.h and the ops' bindings anew, after a change to an op or to ffi/
	$(CARGO) run --quiet --locked $(GENERATOR) -- write $(VERSION)

test-header: | rust
	$(CARGO) run --quiet --locked $(GENERATOR) -- check $(VERSION)

lint-generator: | rust
	$(CARGO) fmt --manifest-path generator/Cargo.toml --check
	$(CARGO) clippy --locked $(GENERATOR) -- -D warnings
