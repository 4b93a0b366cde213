# Tests against other OpenCL drivers: the strict one of tests/driver/strict, Oclgrind and rusticl.

TESTS += test-driver test-driver-calls test-harnesses
.PHONY: test-driver test-driver-calls test-harnesses soak test-remote

STRICT := $(abspath $(BUILD))/tests/libstrict.so
DRIVER_TESTS := $(BUILD)/tests/driver

$(STRICT): $(wildcard tests/driver/strict/*) | packages-pocl
	@mkdir -p $(@D)
	$(COMPILE_C) -shared -fPIC -Wl,-Bsymbolic $(filter %.c,$^) -o $@ $(SYSTEM_LIBS)

$(DRIVER_TESTS): $(wildcard tests/driver/*.[ch]) $(STRICT) $(LIB) $(HEADERS) tests/c/check.h
	$(COMPILE_C) -DSTRICT_LIBRARY='"$(STRICT)"' $(filter %.c,$^) -o $@ $(STRICT) $(LINK_LIB)

test-driver: $(DRIVER_TESTS)
	$(ONE_BUILD_A_KERNEL) $<

soak: export SOAK_FRAMES ?= 1000000
soak: $(DRIVER_TESTS) ## a million frames, or SOAK_FRAMES, on the strict driver
	for test in soak_with_copies soak_with_shared_memory; do POCL_DEVICES=basic $< $$test || exit; done
	@echo "After $$SOAK_FRAMES frames, the heap, the pool and the driver's objects are as they were."

# test-harness-NAME runs the op harness on Oclgrind, on rusticl, or under a profile of the strict driver.
EFFORT ?= quick
HARNESS = $(PYTEST) -p no:cacheprovider tests/python/test_ops.py --device opencl --effort $(EFFORT) $(HARNESS_FLAGS)
test-harness-%: export TENSOR_CACHE_DIR =

test-harness-%: $(SHARED_LIB) $(STRICT) python-test
	STRICT_PROFILE=$* OPENCL_DYLIB_PATH=$(STRICT) TENSOR_DEVICE=strict $(ONE_BUILD_A_KERNEL) $(HARNESS) -s $(STRICT_CHOICE)

# For time, `make test` gives the profiles the kernels that depend most on limits, and spares Oclgrind one.
test-harnesses: STRICT_CHOICE = -k 'add-u8 or sum-f32 or softmax or matmul-f32 or conv2d'
test-harnesses: OCLGRIND_CHOICE = -k 'not matmul-q4_0'
test-harnesses: $(addprefix test-harness-,mali vivante discrete embedded oclgrind rusticl)

test-harness-rusticl: $(SHARED_LIB) python-test
	RUSTICL_ENABLE=llvmpipe TENSOR_DEVICE=rusticl $(HARNESS)

# Oclgrind reports to its log, and lets the program go on.
test-harness-oclgrind: $(SHARED_LIB) python-test
	OPENCL_DYLIB_PATH=liboclgrind-rt.so TENSOR_DEVICE=oclgrind \
	  oclgrind --data-races --check-api --max-errors 10 --log $(BUILD)/oclgrind.log $(HARNESS) $(OCLGRIND_CHOICE)
	@cat $(BUILD)/oclgrind.log && test ! -s $(BUILD)/oclgrind.log

# The driver must see the same calls on 32-bit and 64-bit Arm as here.
RECORDER_SOURCES := $(wildcard tests/driver/recorder/*.c) tests/c/check.h $(HEADERS)
emulator = $(shell awk '$$1 == "$1" { print $$3 }' scripts/targets.txt)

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
	$(call record_calls,$(call tool_prefix,$*)gcc,$<,\
	  $(call emulator,$*) -L /usr/$(patsubst %-,%,$(call tool_prefix,$*)))

test-driver-calls: $(addprefix $(BUILD)/tests/calls/,native $(LINUX_TARGETS))
	test "$$(cut -d ' ' -f 1 $< | sort -u | grep -c ^cl)" -ge 41
	diff --from-file $^

# Debian's PoCL has no remote driver, and the client of PoCL 7.1 hangs.
REMOTE_POCL := $(LIBTENSOR_CACHE)/pocl-remote-6.0

$(REMOTE_POCL)/bin/pocld:
	@command -v micromamba > /dev/null || { echo "PoCL-Remote is installed with micromamba, which is missing." >&2; exit 1; }
	micromamba create -q -y -p $(REMOTE_POCL) -c conda-forge pocl-cpu=6.0 pocl-remote=6.0

test-remote: packages-remote $(REMOTE_POCL)/bin/pocld $(BUILD)/classify $(RESNET) ## classify on a PoCL-Remote device
	scripts/test-remote.sh $(REMOTE_POCL) $(BUILD)/classify $(RESNET) c-examples/data/chelsea.png
