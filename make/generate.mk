# What follows from the ops' declarations, and tensor.h. It is committed, so that users need no generator.

GENERATOR = --manifest-path generator/Cargo.toml --target-dir $(CARGO_TARGET_DIR)/generator

.PHONY: generate header test-header lint-generator
TESTS += test-header
LINTS += lint-generator

header: generate
generate: | rust ## write tensor.h, the ops' bindings and the list of models' ops anew
	$(CARGO) run --quiet --locked $(GENERATOR) -- write $(VERSION)
	mkdir -p $(BUILD) && $(CARGO) run --quiet -p libtensor-models --example op_page > $(BUILD)/model-ops.md
	mv $(BUILD)/model-ops.md docs/

# Building the tests builds the example too, which spares a build of the core for it alone.
test-header: rust-tests
	$(CARGO) run --quiet --locked $(GENERATOR) -- check $(VERSION)
	$(CARGO_TARGET_DIR)/debug/examples/op_page | diff docs/model-ops.md -

lint-generator: | rust
	$(CARGO) fmt --manifest-path generator/Cargo.toml --check
	$(CARGO) clippy --locked $(GENERATOR) -- -D warnings
