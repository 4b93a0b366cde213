# The driver must see the same calls on 32-bit and 64-bit Arm as here.

MORE_TESTS += test-driver-calls
.PHONY: test-driver-calls

RECORDER_SOURCES := $(wildcard tests/driver/recorder/*.c) tests/c/check.h $(HEADERS)

# $(1) compiles, $(2) is the archive and $(3) runs the program. The Khronos headers suit any processor.
# The calls are sorted, since programs are released in no fixed order.
define record_calls
	@mkdir -p $(@D)
	$(1) -std=c11 $(WARNINGS) -idirafter /usr/include -shared -fPIC tests/driver/recorder/recorder.c -o $@.so
	$(1) -std=c11 $(WARNINGS) -Iinclude tests/driver/recorder/scenario.c -o $@.run $(2) -Wl,--gc-sections $(SYSTEM_LIBS)
	$(3) $@.run $(abspath $@.so) > $@
	@sort -o $@ $@
endef

$(BUILD)/tests/calls/native: $(RECORDER_SOURCES) $(LIB)
	$(call record_calls,$(CC),$(LIB))

# Only this short scenario runs on armv7, so optimising would not pay.
$(CARGO_TARGET_DIR)/armv7-%/debug/libtensor.a: export CARGO_PROFILE_DEV_OPT_LEVEL = 0

$(BUILD)/tests/calls/%: $(CARGO_TARGET_DIR)/%/debug/libtensor.a $(RECORDER_SOURCES)
	$(call record_calls,$(call tool_prefix,$*)gcc,$<,$(call emulator,$*))

test-driver-calls: $(addprefix $(BUILD)/tests/calls/,native $(LINUX_TARGETS))
	test "$$(cut -d ' ' -f 1 $< | sort -u | grep -c ^cl)" -ge 41
	diff --from-file $^
