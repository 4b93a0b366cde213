# The hosted library's tests on 64-bit Arm, with its NEON kernels, under qemu-user. They run on the host
# device, since there is no OpenCL driver to emulate.

AARCH64 := aarch64-unknown-linux-gnu
ARM_BUILD := $(BUILD)/tests/aarch64
ARM_LINK = $(call tool_prefix,$(AARCH64))gcc -std=c11 $(WARNINGS) -O1 -Iinclude -idirafter /usr/include $(filter %.c %.a,$^) \
  -o $@ -Wl,--gc-sections $(SYSTEM_LIBS)
ARM_RUN = $(call emulator,$(AARCH64))
# Three need OpenCL even on the host, huge walks through gigabytes, and process would measure the emulator.
# self_test_levels has hundreds of faulty backends, and the conformance vectors cover its kernels.
ARM_C_TESTS := $(filter-out copies dlpack kernels huge process self_test_levels,$(notdir $(basename $(wildcard tests/c/*.c))))

.PHONY: test-aarch64 test-aarch64-rust test-aarch64-classify
MORE_TESTS += test-aarch64 test-aarch64-rust

test-aarch64: test-aarch64-rust $(ARM_C_TESTS:%=$(ARM_BUILD)/%) $(ARM_BUILD)/conformance
	@for test in $(ARM_C_TESTS); do echo "aarch64: $$test"; $(ARM_RUN) $(ARM_BUILD)/$$test host || exit; done
	$(ARM_RUN) $(ARM_BUILD)/conformance host

test-aarch64-rust: | rust packages-cross
	scripts/cross-cargo.sh $(AARCH64) test --quiet -p libtensor-core --lib

test-aarch64-classify: $(ARM_BUILD)/classify $(BUILD)/classify $(RESNET) ## classify on emulated aarch64
	$(BUILD)/classify --device host $(RESNET) c-examples/data/chelsea.png > $(ARM_BUILD)/native.txt
	$(ARM_RUN) $(ARM_BUILD)/classify --device host $(RESNET) c-examples/data/chelsea.png > $(ARM_BUILD)/arm.txt
	paste $(ARM_BUILD)/native.txt $(ARM_BUILD)/arm.txt | \
	  awk -F '\t' '{ print } $$1 == $$5 && ($$2 - $$6) ^ 2 < 1e-6 { same++ } END { exit same != 5 }'

# The dev profile checks overflows, and builds in a fraction of the time.
$(ARM_BUILD)/libtensor.a: $(CARGO_TARGET_DIR)/$(AARCH64)/debug/libtensor.a scripts/seal.sh
	scripts/seal.sh $< $@ $(call tool_prefix,$(AARCH64))

$(ARM_BUILD)/%: tests/c/%.c $(ARM_BUILD)/libtensor.a $(HEADERS) $(wildcard tests/c/*.h)
	@$(ARM_LINK) -DDEBUG_BYTES=4096

$(ARM_BUILD)/conformance: tests/arm/conformance.c $(BUILD)/conformance_vectors.c $(ARM_BUILD)/libtensor.a
	@$(ARM_LINK) -O0

$(ARM_BUILD)/classify: c-examples/classify.c $(ARM_BUILD)/libtensor.a $(HEADERS) | packages-examples
	@$(ARM_LINK)
