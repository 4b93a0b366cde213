# The manuals, rendered.

.PHONY: docs docs-c docs-rust
LINTS += docs-c docs-rust

docs: docs-c docs-rust ## render the C manual with Doxygen, and the Rust one with rustdoc
	@echo "Open $(BUILD)/docs/html/index.html for C, and $(CARGO_TARGET_DIR)/doc/libtensor/index.html for Rust."

docs-c: packages-docs
	@rm -rf $(BUILD)/docs && mkdir -p $(BUILD)
	VERSION=$(VERSION) doxygen docs/Doxyfile

docs-rust: rust
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --no-deps $(RUST_CRATES) --exclude libtensor-ffi
