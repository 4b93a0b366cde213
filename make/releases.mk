# Earlier releases' own tests and examples against today's library. tests/releases/releases.toml lists them.

MORE_TESTS += test-releases
.PHONY: test-releases

# It builds no library of its own: the other tests need all of these, and `rust-tests` has the same Cargo command.
test-releases: $(LIB) $(BUILD)/$(M4)/libtensor.a $(BUILD)/$(M4)/defmt/libtensor.a $(DEFMT_DECODE) $(RESNET)

test-releases: | python-test packages-test packages-releases ## earlier releases' tests, on today's library
	CARGO_TEST='$(CARGO) test $(RUST_CRATES)' DEFMT_DECODE='$(DEFMT_DECODE)' $(PYTEST) tests/releases
